"""Which version of the app serves each tenant."""

from perdure.spec.errors import Invalid
from perdure.spec.version import Version
from perdure.store.apps import releases
from perdure.store.apps.versions import Versions
from perdure.store.database import Database
from perdure.store.memory import memories


class Releases:
    def __init__(self, db: Database, versions: Versions) -> None:
        self._db = db
        self._versions = versions
        self._of_folder: Version | None = None

    @property
    def of_folder(self) -> Version:
        """It serves every tenant that has published none of its own."""
        assert self._of_folder is not None, "The app has not been deployed yet."
        return self._of_folder

    @of_folder.setter
    def of_folder(self, version: Version) -> None:
        self._of_folder = version

    async def _released(self, tenant: str) -> Version | None:
        release = await self._db.read(releases.current, tenant)
        return await self._versions.get(release.version) if release else None

    async def stable(self, tenant: str) -> Version:
        """The tenant's current version, leaving any canary aside."""
        return await self._released(tenant) or self.of_folder

    async def version_for(self, tenant: str, name: str) -> Version:
        """What a new turn of this conversation, or a new run with this id, begins on."""
        release = await self._db.read(releases.current, tenant)
        return await self._versions.get(release.version_for(name)) if release else self.of_folder

    async def prepare_next(self, version: Version, tenant: str) -> Version:
        """The version as the tenant's next: it keeps what its reviewers approved, and must still fit their records."""
        before = await self._released(tenant) or self._of_folder or version
        for name in before.app.memory.keys() & version.app.memory.keys():
            if not version.keeps_memory(before, name) and await self._db.read_bulk(memories.is_in_use, tenant, name):
                cause = f"Memory {name} has records, so its scope, key and fields cannot change."
                raise Invalid([(f"memory.{name}", f"{cause} Add the next version, with `migrate:`.")], "bad_app")
        lessons = {name: ids for name, ids in before.lessons.items() if name in version.examples}
        if lessons or before.learnt_skills:
            version = version.changed(lessons=lessons, learnt_skills=before.learnt_skills, base=version.id)
        return await self._versions.publish(version)
