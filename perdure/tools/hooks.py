"""Functions that open and close what an app's tools need."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class AppContext:
    """Given to a hook that takes a parameter."""

    folder: Path
    # A folder for the app's own files, kept between restarts.
    data: Path


@dataclass(frozen=True)
class Hook:
    moment: Literal["startup", "shutdown"]
    function: Callable[..., object]


def on_startup(function: Callable[..., object]) -> Hook:
    """Runs a plain or async function once in each worker, before any tool."""
    return Hook("startup", function)


def on_shutdown(function: Callable[..., object]) -> Hook:
    """Runs a plain or async function when the worker stops, or when a reload has replaced these tools."""
    return Hook("shutdown", function)
