import ast
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT, Dev

OF_EXTRAS = {"torch", "sentence_transformers"}
# By the sandbox's scripts, by FastAPI's forms and by zoneinfo.
USED_WITHOUT_IMPORT = {"pandas", "python-multipart", "tzdata"}


def test_a_wheel_holds_the_whole_package_and_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    files = [path for path in (ROOT / "perdure").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= packed

    (tmp_path / "site/perdure/examples/support/knowledge/customer/mark.md").write_text(
        "# Knives\n\nThe warranty on a chef's knife lasts ten years, says the copy from the wheel."
    )
    with Dev(None, tmp_path / "data", PYTHONPATH=str(tmp_path / "site"), PYTHONSAFEPATH="1") as dev:
        assert "from the wheel" in dev.say("c", "How long is the warranty on a chef's knife?")["reply"]["content"]


def declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [Requirement(line) for line in project["dependencies"]]


def imported():
    """The top-level modules that the package imports from outside itself."""
    files = list((ROOT / "perdure").rglob("*.py"))
    names = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_text()))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module)
    own = {"perdure", *(file.stem for file in files if "examples" in file.parts)}
    return {name.partition(".")[0] for name in names} - own - sys.stdlib_module_names


def test_what_is_imported_is_declared_and_what_is_declared_is_used():
    names = {canonicalize_name(requirement.name) for requirement in declared()}
    installed = metadata.packages_distributions()
    providers = {
        module: set(map(canonicalize_name, installed.get(module, [module]))) for module in imported() - OF_EXTRAS
    }
    assert {module for module, found in providers.items() if not found & names} == set()
    assert names - set().union(*providers.values()) == USED_WITHOUT_IMPORT


def test_a_plain_install_brings_no_torch_and_every_version_is_pinned():
    waiting = [(requirement, "") for requirement in declared()]
    brought = set()
    while waiting:
        requirement, extra_of_parent = waiting.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": extra_of_parent}):
            continue
        for extra in ("", *requirement.extras):
            if (key := (canonicalize_name(requirement.name), extra)) not in brought:
                brought.add(key)
                waiting += [(Requirement(line), extra) for line in metadata.requires(requirement.name) or ()]
    names = {name for name, _ in brought}
    assert not {name for name in names if name.startswith(("torch", "triton", "nvidia", "cuda", "transformers"))}
    assert names <= {line.partition("==")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
