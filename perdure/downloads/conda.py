"""Environments from conda-forge, each installed once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from perdure.downloads import commands
from perdure.downloads.once import build_once
from perdure.downloads.progress import Progress
from perdure.spec.errors import Unavailable

log = logging.getLogger(__name__)

CHANNEL = "conda-forge"
INSTALLED = ".installed"


@dataclass(frozen=True)
class Environment:
    # What the log and errors call it.
    name: str
    # Conda match specs.
    packages: Sequence[str]
    # What a user can do if it cannot be downloaded.
    remedy: str
    # Requirements that pip adds, from the package index. `packages` must then include pip.
    wheels: Sequence[str] = ()

    async def install(self, prefix: Path) -> Path:
        """Returns the folder that holds its programs."""
        prefix = prefix.absolute()  # noqa: ASYNC240
        return await build_once(prefix, INSTALLED, partial(self._build, prefix)) / "bin"

    async def _build(self, prefix: Path, draft: Path) -> None:
        log.info("Downloading %s from %s (once)", self.name, CHANNEL)
        progress = Progress(f"Installing {self.name}")
        try:
            await _add_packages(self.packages, draft, prefix, progress)
            if self.wheels:
                await _add_wheels(self.wheels, draft, progress)
        except Exception as error:  # Rattler's exceptions have no base class of their own.
            what, *causes = (" ".join(part.split()) for part in str(error).split("Caused by:"))
            cause = ": ".join([what, *causes[-1:]])
            raise Unavailable("download_failed", f"Could not install {self.name}: {cause}. {self.remedy}") from None
        (draft / INSTALLED).touch()


async def _add_packages(specs: Sequence[str], draft: Path, prefix: Path, progress: Progress) -> None:
    import rattler
    from rattler.install import InstallerReporter

    class Reporter(InstallerReporter):
        def __init__(self, sizes: dict[str, int]) -> None:
            self._sizes = sizes
            self._names: dict[int, str] = {}
            self._received: dict[int, int] = {}

        def on_populate_cache_start(self, operation: int, package_name: str) -> int:
            self._names[operation] = package_name
            return operation

        def on_download_start(self, cache_entry: int) -> int:
            return cache_entry

        def on_download_progress(self, download_idx: int, received: int, total: int | None) -> None:
            self._received[download_idx] = received
            progress.show(f"{sum(self._received.values()) / 1e6:.0f} of {sum(self._sizes.values()) / 1e6:.0f} MB")

        def on_populate_cache_complete(self, cache_entry: int) -> None:
            # A package that an earlier attempt fetched is not downloaded again.
            self.on_download_progress(cache_entry, self._sizes[self._names[cache_entry]], None)

    # Beside the environments, so that their files are hard links to these and take no more room.
    cache = prefix.parent / "conda-packages"
    gateway = rattler.Gateway(cache / "repodata")
    records = await rattler.solve([CHANNEL], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    sizes = {record.name.normalized: record.size or 0 for record in records}
    reporter = Reporter(sizes)  # type: ignore[abstract]  # Its other methods do nothing, as they should.
    await rattler.install(records, draft, cache, reporter=reporter, alternative_target_prefix=prefix)


async def _add_wheels(requirements: Sequence[str], draft: Path, progress: Progress) -> None:
    """With pip, which knows the user's index, proxy and certificates."""

    def on_line(line: str) -> None:
        if line.startswith(("Collecting", "Downloading", "Installing")):
            progress.show(line.partition(":")[0].partition(" (from")[0])

    pip = [f"{draft}/bin/python", "-I", "-m", "pip", "install", "--no-user", "--no-compile", "--only-binary", ":all:"]
    # These two are about the user's own environments.
    variables = {"PIP_REQUIRE_VIRTUALENV": "false", "PIP_CONSTRAINT": ""}
    await commands.run([*pip, *requirements], variables, on_line)
