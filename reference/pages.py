from collections.abc import Callable
from pathlib import Path

from reference import app_yaml, commands, errors, permissions, python_api, settings

DOCS = Path(__file__).parent.parent / "docs"
PAGES: dict[str, Callable[[], str]] = {
    "permissions.md": permissions.page,
    "reference/app-yaml.md": app_yaml.page,
    "reference/commands.md": commands.page,
    "reference/errors.md": errors.page,
    "reference/python.md": python_api.page,
    "reference/settings.md": settings.page,
}
