"""Installing programs from conda-forge, once."""

from pathlib import Path

from perdure.downloads.conda import Environment


async def install(package: str, prefix: Path) -> Path:
    """`package` is a conda match spec. Returns the folder that holds its programs."""
    return await Environment(package, [package], "Check the network, or put the program on PATH.").install(prefix)
