from collections.abc import Callable
from pathlib import Path

from reference import permissions

DOCS = Path(__file__).parent.parent / "docs"
PAGES: dict[str, Callable[[], str]] = {"permissions.md": permissions.page}
