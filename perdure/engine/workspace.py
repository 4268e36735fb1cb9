"""One workspace, as steps, tools and the API use it."""

import asyncio
import hashlib
import hmac
import mimetypes
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import quote

from perdure.engine import workspace_rules
from perdure.engine.workspace_rules import checked_path
from perdure.runtime.services import Services
from perdure.spec.errors import Fault, NotFound, Unauthenticated
from perdure.store.storage import workspaces
from perdure.store.storage.files import File
from perdure.store.transaction import Tx, new_id
from perdure.store.work.threads import Thread

LINK_SECONDS = 3600


def _signature(services: Services, *parts: object) -> str:
    return hmac.new(services.db.secret.encode(), repr(("download", *parts)).encode(), hashlib.sha256).hexdigest()[:32]


def link_to(services: Services, file: File, seconds: int = LINK_SECONDS) -> str:
    """It names the file's present bytes, and so dies when they are replaced."""
    until = str(int(time.time()) + seconds)
    token = f"{file.id}.{until}.{_signature(services, file.id, until)}"
    return f"{services.settings.public_url.rstrip('/')}/downloads/{token}/{quote(file.name, safe='')}"


def linked_id(services: Services, token: str) -> str:
    id, until, signature = (*token.split("."), "", "")[:3]
    if (
        not hmac.compare_digest(signature.encode(), _signature(services, id, until).encode())
        or int(until) < time.time()
    ):
        raise Unauthenticated("bad_link", "The link is not valid, or has expired.")
    return id


@dataclass
class Workspace:
    services: Services
    thread: Thread

    @property
    def quota(self) -> int:
        return self.services.current.app.limits.workspace_mb * 1_000_000

    async def files(self) -> dict[str, File]:
        return await self.services.db.read(workspaces.listing, self.thread.id)

    async def find(self, path: str) -> File:
        if (file := (await self.files()).get(checked_path(path))) is None:
            raise NotFound("file", path)
        return file

    async def prepare(self, changes: Mapping[str, bytes | None]) -> Callable[[Tx], None]:
        """Stores the bytes, and returns the write that makes them the workspace's. None removes a path."""
        thread = self.thread
        changes = {checked_path(path): data for path, data in changes.items()}
        sizes = {path: file.size for path, file in (await self.files()).items() if path not in changes}
        workspace_rules.check_fit(
            sizes | {path: len(data) for path, data in changes.items() if data is not None}, self.quota
        )
        files: dict[str, File | None] = dict.fromkeys(changes)
        for path, data in changes.items():
            if data is not None:
                media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
                files[path] = file = File(
                    new_id(), path.rpartition("/")[2], media_type, len(data), thread.tenant, thread.owner
                )
                await self.services.files.add(file, data)
        return lambda tx: workspace_rules.change(tx, thread, files, own=True)

    async def write(self, path: str, data: bytes | None) -> None:
        write = await self.prepare({path: data})

        def within_quota(tx: Tx) -> None:
            write(tx)
            workspace_rules.change(tx, self.thread, {}, True, self.quota)

        await self.services.db.write(within_quota)

    async def contents(self) -> dict[str, bytes]:
        files = await self.files()
        try:
            return dict(zip(files, await asyncio.gather(*map(self.services.files.read, files.values())), strict=True))
        except FileNotFoundError:
            raise Fault("workspace_changed", "A file was replaced while it was being read. Try again.") from None
