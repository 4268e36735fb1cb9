"""Making a folder of the cache once, however many processes want it and whichever of them is killed."""

import asyncio
import glob
import shutil
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path

from filelock import AsyncFileLock


async def build_once(folder: Path, marker: str, build: Callable[[Path], Awaitable[None]]) -> Path:
    """`build` fills a draft, which then becomes `folder`. A whole folder holds the file `marker`."""
    if (folder / marker).exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(f"{folder}.lock"):
        if (folder / marker).exists():
            return folder
        await asyncio.to_thread(_remove_unfinished, folder)
        # The child of a killed process may still be writing to its draft, so no name is used twice.
        draft = Path(f"{folder}.draft-{uuid.uuid4().hex[:8]}")
        draft.mkdir()  # noqa: ASYNC240
        try:
            await build(draft)
            draft.rename(folder)  # noqa: ASYNC240
        finally:
            await asyncio.to_thread(shutil.rmtree, draft, ignore_errors=True)
    return folder


def _remove_unfinished(folder: Path) -> None:
    for left in (folder, *folder.parent.glob(f"{glob.escape(folder.name)}.draft*")):
        shutil.rmtree(left, ignore_errors=True)
