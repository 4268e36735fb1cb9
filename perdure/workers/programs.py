"""Installing programs from conda-forge, once."""

import logging
from pathlib import Path

from filelock import AsyncFileLock

from perdure.spec.errors import Unavailable

log = logging.getLogger(__name__)


async def install(package: str, prefix: Path) -> Path:
    """`package` is a conda match spec. Returns the folder that holds its programs."""
    finished = prefix / ".installed"
    if not finished.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        async with AsyncFileLock(f"{prefix}.lock"):
            if not finished.exists():
                await _download(package, prefix)
                finished.touch()
    return prefix / "bin"


async def _download(package: str, prefix: Path) -> None:
    import rattler

    log.info("Downloading %s from conda-forge (once)", package)
    try:
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:
        fix = "Check the network, or put the program on PATH."
        raise Unavailable("download_failed", f"{package} could not be installed: {error}. {fix}") from None
