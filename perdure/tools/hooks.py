"""Functions that open and close what an app's tools need."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class AppContext:
    """What an `on_startup` or `on_shutdown` function is given, if it takes a parameter."""

    folder: Path
    """The folder that holds app.yaml."""
    data: Path
    """A folder for the app's own files, kept between restarts."""


@dataclass(frozen=True)
class Hook:
    """A function that `on_startup` or `on_shutdown` has marked."""

    moment: Literal["startup", "shutdown"]
    function: Callable[..., object]


def on_startup(function: Callable[..., object]) -> Hook:
    """Runs a plain or async function once in each worker, before any tool."""
    return Hook("startup", function)


def on_shutdown(function: Callable[..., object]) -> Hook:
    """Runs a plain or async function when the worker stops, or when a reload has replaced these tools."""
    return Hook("shutdown", function)
