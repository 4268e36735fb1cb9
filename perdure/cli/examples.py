"""The bundled examples."""

import shutil
from pathlib import Path

from perdure.spec.errors import Fault, suggest

EXAMPLES = Path(__file__).parent.parent / "examples"
DEMO = EXAMPLES / "support"


def copy_example(name: str, folder: Path) -> None:
    known = [path.parent.name for path in EXAMPLES.glob("*/app.yaml")]
    if name not in known:
        raise Fault("unknown_template", f"There is no template {name!r}. {suggest(name, known)}")
    try:
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
            raise Fault("folder_in_use", f"{folder} is not empty. Name a new folder.")
        ignore = shutil.ignore_patterns("__pycache__", "node_modules", ".*")
        shutil.copytree(EXAMPLES / name, folder, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True)
    except OSError as error:
        raise Fault("folder_in_use", f"{folder} cannot be written: {error.strerror}.") from None
