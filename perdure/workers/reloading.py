"""Publishing the app again whenever its folder changes."""

import asyncio
import logging
from pathlib import Path

from watchfiles import Change, DefaultFilter, awatch

from perdure.runtime.deployment import deploy
from perdure.runtime.loader import Loaded, OtherServices, load_app
from perdure.runtime.services import Services
from perdure.spec.errors import Fault

log = logging.getLogger(__name__)

_SOURCES = {".py", ".yaml", ".md", ".txt", ".j2", ".jinja", ".jsonl", ".ndjson", ".json", ".csv", ".tsv"}


async def reload_on_change(services: Services, loaded: Loaded) -> None:
    """A bad edit is reported and changes nothing."""
    folder = loaded.folder
    data = services.settings.data_dir.resolve()
    usual = DefaultFilter()
    code_changed = False

    def matters(change: Change, name: str) -> bool:
        # Tools may keep a database or a log in the folder, and writing to those is no edit.
        path = Path(name)
        ours = path.suffix in _SOURCES or any(path.is_relative_to(folder / part) for part in ("knowledge", "skills"))
        return usual(change, name) and not path.is_relative_to(data) and ours

    async for changes in awatch(folder, watch_filter=matters, step=100):
        code_changed |= any(name.endswith(".py") for _, name in changes)
        try:
            try:
                edited = await asyncio.to_thread(load_app, folder, None if code_changed else loaded.toolbox)
            except OtherServices:
                edited = await asyncio.to_thread(load_app, folder)
            await deploy(services, edited)
        except Fault as fault:
            log.error("The edit was refused, and version %s goes on serving.\n%s", services.current.id, fault.message)
            continue
        changed = edited.version.id != loaded.version.id or code_changed
        loaded = edited
        code_changed = False
        if not changed:
            continue
        for warning in loaded.warnings:
            log.warning("%s", warning)
        log.info("Reloaded: version %s", services.current.id)
