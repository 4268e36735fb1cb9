import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import perdure
from perdure.runtime.settings import Settings
from perdure.spec.app import App
from reference import commands, definitions, python_api
from reference.error_search import PACKAGE
from reference.pages import DOCS, PAGES

NEW_NODE_KIND = '''
class ChimeNode(BaseNode):
    """Rings a bell."""

    kind = activity = "chime"

    chime: int = Field(description="How often it rings.")


'''


@pytest.mark.parametrize("name", PAGES)
def test_each_generated_page_is_up_to_date(name):
    assert (DOCS / name).read_text() == PAGES[name](), "Run `python -m reference`."


@pytest.mark.parametrize("name", PAGES)
def test_no_generated_page_holds_a_path_or_an_object_of_this_machine(name):
    local = (f"{DOCS.parent}/", f"{Path.home()}/.", " at 0x")
    assert [text for text in local if text in (DOCS / name).read_text()] == []


@pytest.mark.parametrize("model", [App, Settings])
def test_each_field_has_a_description(model):
    schema = model.model_json_schema()
    classes = {model.__name__: schema} | schema.get("$defs", {})
    # A duration has a description of its own, which says nothing about the field.
    undescribed = [
        f"{name}.{key}"
        for name, definition in classes.items()
        for key, field in definition["properties"].items()
        if field.get("description", "Seconds, or text").startswith("Seconds, or text")
    ]
    assert not undescribed, "Put a docstring under each of these fields."


def test_a_new_kind_of_node_appears_with_no_change_to_the_generator():
    before, marker, after = (PACKAGE / "spec" / "nodes.py").read_text().partition("def _kind_of(")
    script = """
import sys, types
nodes = sys.modules["perdure.spec.nodes"] = types.ModuleType("perdure.spec.nodes")
exec(sys.stdin.read(), vars(nodes))
from reference.app_yaml import page
print(page())
"""
    source = before + NEW_NODE_KIND + marker + after
    options = {"cwd": DOCS.parent, "input": source, "text": True, "stdout": subprocess.PIPE}
    page = subprocess.run([sys.executable, "-c", script], check=True, **options).stdout
    assert "### `chime` node\n\nRings a bell." in page
    assert "| `chime` | integer | required | How often it rings. |" in page


def test_each_variable_that_the_source_names_is_among_the_settings():
    files = (path for path in PACKAGE.rglob("*.py") if "examples" not in path.relative_to(PACKAGE).parts)
    pattern = r"\b(?:PERDURE|OPENAI|OTEL)_[A-Z_]*[A-Z]\b"
    named = {name for path in files for name in re.findall(pattern, path.read_text())}
    assert "OPENAI_MODEL" in named
    assert named - set(re.findall(pattern, PAGES["reference/settings.md"]())) == set()


def test_each_argument_of_each_command_has_help():
    found = {
        f"{name} {each.name}": each for name, command in commands.commands() for each in commands.arguments(command)
    }
    assert "perdure keys create --tenant" in found
    assert [name for name, argument in found.items() if not argument.parameter.help] == []


@pytest.mark.parametrize("module", python_api.MODULES)
def test_the_python_page_lists_what_each_module_really_exports(module):
    lazy = [name for names in perdure._HOMES.values() for name in names]
    exported = lazy if module == "perdure" else importlib.import_module(module).__all__
    assert {each.name for each in definitions.exports(module)} == set(exported)
