"""Every version of the app that has served, so that a run can end on the one that it began with."""

import time

from sqlalchemy import select

from perdure.spec.version import Version
from perdure.store.database import Database
from perdure.store.tables import versions
from perdure.store.transaction import Tx


def read(tx: Tx, version_id: str) -> Version:
    return Version.model_validate(tx.rows(select(versions.c.body).where(versions.c.id == version_id))[0].body)


class Versions:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._loaded: dict[str, Version] = {}

    async def publish(self, version: Version) -> Version:
        """Returns it as stored, which is how every process, now or after a restart, will see it."""
        row = {"id": version.id, "body": version, "created_at": time.time()}
        await self._db.write_bulk(lambda tx: tx.insert_new(versions, row))
        return await self.get(version.id)

    async def get(self, version_id: str) -> Version:
        if version_id not in self._loaded:
            version = await self._db.read_bulk(read, version_id)
            # A later release may add defaults, and so hash the same app differently.
            vars(version)["id"] = version_id
            self._loaded[version_id] = version
        return self._loaded[version_id]
