"""Everything that the API and the activities of one process share."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from perdure.limits.caps import Caps
from perdure.llm.client import Models
from perdure.memory.records import Memory
from perdure.memory.shelf import Shelf
from perdure.rag.inference import Networks
from perdure.rag.intents import Classifiers
from perdure.runtime.findings import BadApp
from perdure.runtime.knowledge import Knowledge
from perdure.runtime.loader import Loaded
from perdure.runtime.settings import Settings
from perdure.runtime.tools_module import explain
from perdure.spec import schemas
from perdure.spec.errors import Fault, Invalid
from perdure.spec.flows import SchemaRef
from perdure.spec.values import Json, normalized
from perdure.spec.version import Version
from perdure.store import memories, releases, steps
from perdure.store.database import Database
from perdure.store.erasure import ERASED, UNTAUGHT
from perdure.store.files import Files
from perdure.store.releases import DEFAULT_TENANT
from perdure.store.transcripts import Transcripts
from perdure.store.versions import Versions
from perdure.telemetry.redaction import remember
from perdure.tools.define import Tool
from perdure.tools.hooks import AppContext
from perdure.tools.middleware import Middleware
from perdure.tools.toolbox import Toolbox

log = logging.getLogger(__name__)
SHUTDOWN_HOOK_SECONDS = 30


class Services:
    # The app folder's version. It serves every tenant that has published none of its own.
    current: Version
    folder: Path

    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.versions = Versions(db)
        self.transcripts = Transcripts(db)
        self.files = Files(db, settings.files_place)
        self.models = Models()
        self.networks = Networks(settings.cache_dir, settings.device)
        self.knowledge = Knowledge(settings, db, self.networks)
        self.classifiers = Classifiers(db, self.networks, settings.data_dir / "intents")
        self.memory = Memory(Shelf(self.knowledge.library), self.knowledge.searcher, self._conform_record)
        self.caps = Caps()
        self.toolbox = Toolbox()
        # Set once the tools' start-up hooks have run.
        self._app: AppContext | None = None
        self._retiring: set[asyncio.Task[None]] = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator["Services"]:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        remember(*settings.secrets)
        services = cls(settings, await Database.open(settings.store_url))
        try:
            with (
                services.db.live.listening(ERASED, services._empty_caches),
                services.db.live.listening(UNTAUGHT, lambda _: services.classifiers.forget_lessons()),
            ):
                yield services
        finally:
            await services._close()

    def _empty_caches(self, _: object) -> None:
        self.transcripts.clear()
        for cache in (*self.knowledge.caches, self.memory.cache):
            cache.clear()

    async def publish(self, loaded: Loaded, runs_tools: bool = True, searches: bool = True) -> None:
        """Prepares all that the app needs, and only then makes it current. If this fails, the old one goes on."""
        version = await self.versions.publish(loaded.version)
        last_id = await self.db.read(releases.last_from_folder)
        last = await self.versions.get(last_id) if last_id else None
        # An edit of the folder is released to the default tenant. A restart is no edit, and undoes no rollback.
        edited = last is None or (last.base or last.id) != version.id
        released = await self.succeeding(version, DEFAULT_TENANT) if edited else None
        await self.networks.locate(version.app, loaded.folder)
        # Processes take turns, so that the first does the work and the rest find it done.
        if searches:
            async with self.db.exclusive("prepare"):
                knowledge = self.knowledge.prepare(version.app, loaded.folder / "knowledge")
                await asyncio.gather(knowledge, self.prepare_intents(released or version))
            if version.app.memory:
                await self.networks.get("embed", await self.knowledge.library.active())
        self.models.prepare(version.app)
        if runs_tools and loaded.toolbox is not self.toolbox:
            await self._start_tools(loaded.toolbox, AppContext(loaded.folder, self.settings.data_dir.resolve() / "app"))
        self.toolbox, self.current, self.folder = loaded.toolbox, version, loaded.folder
        if released:
            await self.db.write(releases.follow_folder, released.id)
        for found in await self.stranded():
            log.warning(
                "Open run %(run_id)s needs the tool %(tool)s, which has %(problem)s. It will ask a person.", found
            )

    async def stable_version(self, tenant: str) -> Version | None:
        """None until the tenant has had a release."""
        release = await self.db.read(releases.current, tenant)
        return await self.versions.get(release.version) if release else None

    async def succeeding(self, version: Version, tenant: str) -> Version:
        """The version as the tenant's next: it keeps what its reviewers approved, and must still fit their records."""
        before = await self.stable_version(tenant) or getattr(self, "current", version)
        for name in before.app.memory.keys() & version.app.memory.keys():
            if not version.keeps_memory(before, name) and await self.db.read_bulk(memories.is_in_use, tenant, name):
                cause = f"Memory {name} has records, so its scope, key and fields cannot change."
                raise Invalid([(f"memory.{name}", f"{cause} Add the next version, with `migrate:`.")], "bad_app")
        lessons = {name: ids for name, ids in before.lessons.items() if name in version.examples}
        if lessons or before.learnt_skills:
            version = version.changed(lessons=lessons, learnt_skills=before.learnt_skills, base=version.id)
        return await self.versions.publish(version)

    async def prepare_intents(self, version: Version) -> None:
        for name in version.examples:
            await self.classifiers.prepare(version, name)

    async def _start_tools(self, toolbox: Toolbox, app: AppContext) -> None:
        app.data.mkdir(exist_ok=True)
        try:
            await toolbox.run_hooks("startup", app)
        except Exception as error:
            raise BadApp(explain(error, app.folder, "A start-up hook failed")) from None
        if self._app:
            self._retiring.add(task := asyncio.create_task(_shut_down(self.toolbox, self._app, patience=600)))
            task.add_done_callback(self._retiring.discard)
        self._app = app

    async def version_for(self, tenant: str, name: str) -> Version:
        """What a new turn of this conversation, or a new run with this id, begins on."""
        release = await self.db.read(releases.current, tenant)
        return await self.versions.get(release.version_for(name)) if release else self.current

    def unfit_tools(self, version: Version) -> dict[str, str]:
        """The version's tools that this worker's code cannot serve: "gone" or "changed", by name."""
        tools, own = self.toolbox.tools, {name: spec for name, spec in version.tools.items() if not spec.builtin}
        unfit = [name for name, spec in own.items() if not (name in tools and tools[name].spec.serves_for(spec))]
        return {name: "changed" if name in tools else "gone" for name in unfit}

    async def stranded(self, tenant: str | None = None) -> list[Json]:
        """Open runs that may still call a tool which has gone or changed."""
        versions = [await self.versions.get(id) for id in await self.db.read_bulk(releases.versions_in_use)]
        unfit = {version.id: tools for version in versions if (tools := self.unfit_tools(version))}
        found = []
        for run in await self.db.read_bulk(releases.open_runs, list(unfit), tenant) if unfit else ():
            ended = {step.node for step in await self.db.read_bulk(steps.outline, run.id) if step.outcome}
            needed = (await self.versions.get(run.version)).tools_of(run.flow, ended) & unfit[run.version].keys()
            found += [{"run_id": run.id, "tool": name, "problem": unfit[run.version][name]} for name in sorted(needed)]
        return found

    def middleware_of(self, version: Version, role: str | None) -> list[Middleware]:
        names = version.app.roles[role].middleware if role else []
        for name in (name for name in names if name not in self.toolbox.middleware):
            raise Fault(
                "middleware_failed", f"This run began with the middleware {name!r}, which the app no longer has."
            )
        return [self.toolbox.middleware[name] for name in names]

    def every_middleware(self, version: Version) -> list[Middleware]:
        """For Perdure's own model calls, which read what any role may have been told."""
        return list(dict.fromkeys(each for role in version.app.roles for each in self.middleware_of(version, role)))

    def tool(self, name: str) -> Tool:
        if name not in self.toolbox.tools:
            raise Fault("tool_unavailable", f"This run began with a tool {name!r}, which the app no longer has.")
        return self.toolbox.tools[name]

    def conform(self, version: Version, ref: SchemaRef, value: object, code: str = "invalid_input") -> Any:
        """The value, validated. A Pydantic model adds its defaults and validators while it is the one pinned."""
        if isinstance(ref, str) and self.toolbox.schema_of(ref) == version.schemas[ref]:
            return normalized(schemas.parse(self.toolbox.models[ref], value, code))
        schemas.validate(version.schema_of(ref), value, code)
        return value

    def _conform_record(self, version: Version, ref: SchemaRef, value: object) -> Any:
        """A record outlives its run, so it must also pass today's validators."""
        if isinstance(ref, str) and ref in self.toolbox.models:
            return normalized(schemas.parse(self.toolbox.models[ref], value))
        return self.conform(version, ref, value)

    async def _close(self) -> None:
        for task in self._retiring:
            task.cancel()
        stopping = [_shut_down(self.toolbox, self._app, patience=2)] if self._app else []
        await asyncio.gather(*stopping, *self._retiring, return_exceptions=True)
        await self.networks.close()
        await self.models.close()
        await self.knowledge.close()
        await self.db.close()


async def _shut_down(toolbox: Toolbox, app: AppContext, patience: float) -> None:
    try:
        await toolbox.until_idle(patience)
    finally:
        try:
            await asyncio.gather(*(close() for close in toolbox.closers))
            await asyncio.wait_for(toolbox.run_hooks("shutdown", app), SHUTDOWN_HOOK_SECONDS)
        except Exception:
            log.exception("A shut-down hook failed")
