"""Everything that the API and the activities of one process share."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from perdure.llm.client import Models
from perdure.rag.inference import Networks, model_names
from perdure.rag.intents import Classifiers
from perdure.runtime.findings import BadApp
from perdure.runtime.knowledge import Knowledge
from perdure.runtime.loader import Loaded
from perdure.runtime.settings import Settings
from perdure.runtime.tools_module import explain
from perdure.spec import schemas
from perdure.spec.errors import Fault
from perdure.spec.flows import SchemaRef
from perdure.spec.values import normalized
from perdure.spec.version import Version
from perdure.store.database import Database
from perdure.store.files import Files
from perdure.store.transcripts import Transcripts
from perdure.store.versions import Versions
from perdure.tools.define import Tool
from perdure.tools.hooks import AppContext
from perdure.tools.toolbox import Toolbox

log = logging.getLogger(__name__)


class Services:
    # What new turns and runs begin on.
    current: Version

    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.versions = Versions(db)
        self.transcripts = Transcripts(db)
        self.files = Files(db, settings.data_dir / "files")
        self.models = Models()
        self.networks = Networks(settings.cache_dir)
        self.knowledge = Knowledge(settings, db, self.networks)
        self.classifiers = Classifiers(self.networks, settings.data_dir / "intents")
        self.task_queue = f"perdure-{db.id}"
        # Newest first. An older one stays while it has a tool that the newer lack, which an open run may need.
        self._toolboxes: dict[Toolbox, AppContext] = {}
        self._retiring: set[asyncio.Task[None]] = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator["Services"]:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        address = settings.database_url.get_secret_value() if settings.database_url else None
        services = cls(settings, await Database.open(address or f"sqlite:///{settings.data_dir / 'perdure.db'}"))
        try:
            yield services
        finally:
            await services._close()

    async def publish(self, loaded: Loaded) -> None:
        """Prepares all that the app needs, and only then makes it current. If this fails, the old one goes on."""
        version = await self.versions.publish(loaded.version)
        await asyncio.gather(
            self.knowledge.prepare(version.app, loaded.folder / "knowledge"), self._prepare_intents(version)
        )
        if loaded.toolbox not in self._toolboxes:
            await self._adopt(loaded.toolbox, AppContext(loaded.folder, self.settings.data_dir.resolve() / "app"))
        self.current = version

    async def _prepare_intents(self, version: Version) -> None:
        for name in version.examples:
            await self.networks.get("embed", model_names(version.app)[0])
            await self.classifiers.weights(version, name)

    async def _adopt(self, toolbox: Toolbox, app: AppContext) -> None:
        app.data.mkdir(exist_ok=True)
        try:
            await toolbox.run_hooks("startup", app)
        except Exception as error:
            raise BadApp(explain(error, app.folder, "A start-up hook failed")) from None
        older, self._toolboxes = self._toolboxes, {toolbox: app}
        for old, context in older.items():
            if old.tools.keys() - {name for kept in self._toolboxes for name in kept.tools}:
                self._toolboxes[old] = context
            else:
                self._retiring.add(task := asyncio.create_task(_shut_down(old, context, patience=600)))
                task.add_done_callback(self._retiring.discard)

    def tool(self, name: str) -> tuple[Tool, Toolbox]:
        for toolbox in self._toolboxes:
            if name in toolbox.tools:
                return toolbox.tools[name], toolbox
        raise Fault("tool_unavailable", f"This run began with a tool {name!r}, which the app no longer has.")

    def conform(self, version: Version, ref: SchemaRef, value: object, code: str = "invalid_input") -> Any:
        """The value, validated. A Pydantic model adds its defaults and validators while it is the one pinned."""
        for toolbox in self._toolboxes:
            if isinstance(ref, str) and toolbox.schema_of(ref) == version.schemas[ref]:
                return normalized(schemas.parse(toolbox.models[ref], value, code))
        schemas.validate(version.schema_of(ref), value, code)
        return value

    async def _close(self) -> None:
        for task in self._retiring:
            task.cancel()
        stopping = [_shut_down(toolbox, app, patience=2) for toolbox, app in self._toolboxes.items()]
        await asyncio.gather(*stopping, *self._retiring, return_exceptions=True)
        self.networks.close()
        await self.models.close()
        await self.knowledge.close()
        await self.db.close()


async def _shut_down(toolbox: Toolbox, app: AppContext, patience: float) -> None:
    try:
        await toolbox.until_idle(patience)
    finally:
        try:
            await toolbox.run_hooks("shutdown", app)
        except Exception:
            log.exception("A shut-down hook failed")
