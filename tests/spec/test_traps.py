"""Mistakes that are easy to make and hard to see. The check must name the real cause, at its place."""

import pytest

from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.telemetry.redaction import redact
from tests.support import perdure, write_app

ROLE = "name: a\nroles:\n  clerk:\n"
USES_TOOL = ROLE + "    tools: [search_orders]\n"
FUNCTION = 'def search_orders() -> str:\n    """Finds orders."""\n'
TOOL = f"from perdure import tool\n\n@tool\n{FUNCTION}"
HOOK = "from perdure import on_startup\n\n@on_startup\ndef {}(): ...\n"


def findings(folder, yaml, **files):
    try:
        return load_app(write_app(folder, yaml, **files)).warnings
    except BadApp as error:
        return error.findings


def replying(value):
    return f"name: a\nflows:\n  f:\n    nodes:\n      n:\n        start: g\n        with:\n          to: {value}\n    edges: [{{from: input, to: n}}]\n  g: {{nodes: {{n: {{reply: hi}}}}, edges: [{{from: input, to: n}}]}}\n"


@pytest.mark.parametrize(
    ("files", "cause", "fix"),
    [
        ({"tools.py": FUNCTION}, "line 1 of tools.py has no @tool", "@tool"),
        ({"tools/orders.py": TOOL}, "tools/ has no __init__.py", "from tools.orders import search_orders"),
        ({"tools/orders.py": TOOL, "tools/__init__.py": ""}, "tools/__init__.py does not import", "from tools.orders"),
        ({"orders.py": TOOL, "tools.py": "import orders"}, "tools.py does not import", "from orders import"),
        ({"tool.py": TOOL}, "no tools.py", "from tool import search_orders"),
        ({"tools.py": TOOL, "tools/__init__.py": ""}, "hides tools.py", "Keep one"),
        ({"tools.py": TOOL.replace("@tool", '@tool(name="find")')}, "is named 'find'", "'find'"),
        ({"tools.py": TOOL.replace("@tool", "@(lambda f: lambda: f())\n@tool")}, "decorator above @tool", "first"),
        ({}, "Unknown tool", "no tools.py. Add one beside app.yaml, with a function of that name under @tool"),
    ],
)
def test_a_tool_that_is_not_registered(tmp_path, files, cause, fix):
    (found,) = findings(tmp_path, USES_TOOL, **files)
    assert cause in found.cause and fix in found.fix
    assert "search_knowledge" not in found.fix


def test_a_model_that_is_not_imported(tmp_path):
    files = {"tools.py": "", "shapes.py": "from pydantic import BaseModel\nclass Order(BaseModel): ..."}
    (found,) = findings(tmp_path, ROLE + "    output: Order\n", **files)
    assert "from shapes import Order" in found.fix


def test_hooks_of_imported_modules_are_found_once_and_in_order(tmp_path):
    files = {
        "tools.py": "import pool\nfrom cache import warm\nagain = warm\n" + HOOK.format("last"),
        "pool.py": HOOK.format("connect"),
        "cache.py": HOOK.format("warm"),
    }
    loaded = load_app(write_app(tmp_path, ROLE + "    instructions: Help.", **files))
    assert [hook.function.__name__ for hook in loaded.toolbox.hooks] == ["connect", "warm", "last"]
    assert loaded.warnings == []


def test_a_hook_in_a_module_that_nothing_imports_is_reported(tmp_path):
    (found,) = findings(tmp_path, USES_TOOL, **{"tools.py": TOOL, "pool.py": HOOK.format("connect")})
    assert (found.file.name, found.line, found.warning) == ("pool.py", 4, True)
    assert "import pool" in found.fix


def test_two_apps_do_not_share_a_module_of_the_same_name(tmp_path):
    for name in ("one", "two"):
        files = {"tools.py": "from orders import search_orders", "orders.py": TOOL.replace("Finds", name)}
        loaded = load_app(write_app(tmp_path / name, USES_TOOL, **files))
        assert loaded.version.tools["search_orders"].description == f"{name} orders."


@pytest.mark.parametrize(
    ("scope", "warning", "fix"),
    [
        ("knowledge/*", False, "^/kb/"),
        ("./knowledge/help/*.md", False, "^/kb/help/"),
        ("knowledge/**", False, "^/kb/"),
        ("^knowledge/", True, "^/kb/"),
        ("^kb/help/", True, "^/kb/help/"),
        ("knowledge/help", True, "^/kb/help"),
        ("/kb/help/*", True, "^/kb/help/"),
    ],
)
def test_a_scope_that_is_written_as_a_file_path(tmp_path, scope, warning, fix):
    (found,) = findings(tmp_path, ROLE + f"    knowledge_scope: {scope}\n")
    assert (found.line, found.warning) == (4, warning)
    assert fix in found.fix


@pytest.mark.parametrize("scope", ["^/kb/", ".*", "", "^/kb/.*", "^/knowledge/", r"\.md$", "^faq/", "^kb/|^/kb/"])
def test_a_scope_that_can_match_passes(tmp_path, scope):
    assert findings(tmp_path, ROLE + f"    knowledge_scope: '{scope}'\n") == []


@pytest.mark.parametrize(
    ("value", "warning"),
    [("01234", False), ("+4420555", False), ("007.5", False), ("+44", True), ("0x1F", True), ("12e34", True)],
)
def test_a_number_that_would_not_be_kept_as_written(tmp_path, value, warning):
    (found,) = findings(tmp_path, replying(value))
    assert (found.line, found.warning) == (8, warning)
    assert f'"{value}"' in found.fix


@pytest.mark.parametrize("value", ['"01234"', "0", "0.5", "-3", "1.10", "32_000", "1e-3", "Hi # 1st draft", "no"])
def test_a_value_that_is_kept_passes(tmp_path, value):
    assert findings(tmp_path, replying(value)) == []


def test_text_that_a_hash_cuts_short(tmp_path):
    (found,) = findings(tmp_path, replying("Order #12 is late"))
    assert (found.line, found.warning) == (8, True) and "comment" in found.cause


def test_a_number_where_text_belongs(tmp_path):
    (found,) = findings(tmp_path, ROLE + "    description: 2024\n")
    assert "quotes" in found.fix


@pytest.mark.parametrize(
    "lines",
    [
        "\xa0\xa0\xa0\xa0public: true",
        "    public:\xa0true",
        "  \u3000 public: true",
        "    instructions: |\n\xa0\xa0\xa0\xa0\xa0\xa0Help.",
        "    tools:\n      -\xa0search_knowledge",
    ],
)
def test_a_space_that_yaml_does_not_take_for_one(tmp_path, lines):
    yaml = f"{ROLE}    description: 5\xa0kg\n{lines}"
    (found,) = findings(tmp_path, yaml)
    assert (found.line, found.warning) == (yaml.count("\n") + 1, False)
    assert "no-break space" in found.cause or "ideographic space" in found.cause


def test_a_no_break_space_after_a_value_is_named_beside_the_error_that_it_causes(tmp_path):
    found = findings(tmp_path, ROLE + "    permission_level: 2\n    cases: user\xa0\n")
    assert [each.line for each in found if "no-break space" in each.cause] == [5]


def test_special_spaces_in_text_and_comments_are_kept(tmp_path):
    yaml = ROLE + "    # a\xa0note\n    description: 5\xa0kg\n    instructions: |\n      Hi\n      \u3000there\n"
    loaded = load_app(write_app(tmp_path, yaml))
    assert loaded.warnings == []
    assert loaded.version.app.roles["clerk"].instructions == "Hi\n\u3000there\n"


@pytest.mark.parametrize("mistake", ["{{ caler }}", "{{ caller.usr }}", "{{ caller. }}", "{{ caller | nope }}"])
def test_a_mistake_in_a_prompt_is_placed_at_its_own_line(tmp_path, mistake):
    prompt = f"\nHelp.\n{mistake}\nBe brief.\n"
    (found,) = findings(tmp_path, ROLE + "    instructions_file: prompts/a.md\n", **{"prompts/a.md": prompt})
    assert (found.file.name, found.line) == ("a.md", 3)
    (found,) = findings(tmp_path, ROLE + "    instructions: |\n" + prompt.replace("\n", "\n      "))
    assert (found.file.name, found.line) == ("app.yaml", 7)


def test_a_misspelt_name_in_the_prompt_of_a_flows_role_is_placed_there_too(tmp_path):
    flow = "chat: desk\nflows: {desk: {nodes: {x: {role: r}}, edges: [{from: input, to: x}]}}\n"
    body = "name: a\nroles: {r: {instructions_file: a.md}}\n" + flow
    (found,) = findings(tmp_path, body, **{"a.md": "\nHelp.\n{{ caler.user }}\n"})
    assert (found.file.name, found.line, found.fix) == ("a.md", 3, "Did you mean 'caller'?")


def test_the_hint_about_a_written_key_is_not_masked(tmp_path):
    (found,) = findings(tmp_path, ROLE + "    instructions: Help.\nmodels: {default: {api_key: abc}}")
    assert 'api_key: "${SOME_VARIABLE}"' in redact(str(found))


def test_only_a_bare_variable_escapes_masking():
    assert redact("postgresql://me:${PASSWORD}@db token=${TOKEN}") == "postgresql://me:${PASSWORD}@db token=${TOKEN}"
    assert redact('api_key: "${KEY:-hunter2}" token=${A}hunter2') == 'api_key: "[secret]" token=[secret]'


@pytest.mark.parametrize("body", [ROLE + "    public: true\n", "name: a\n"])
def test_a_file_pasted_with_its_markdown_fence(tmp_path, body):
    (found,) = findings(tmp_path, f"\n```yaml\n{body}```\n")
    assert found.line == 2 and "Markdown" in found.cause


def test_a_tab_is_named(tmp_path):
    (found,) = findings(tmp_path, ROLE + "\tpublic: true\n")
    assert found.line == 4 and "a tab" in found.cause


def test_curly_quotes_around_a_value(tmp_path):
    (found,) = findings(tmp_path, replying("“01234”"))
    assert (found.line, found.warning) == (8, True) and '"01234"' in found.fix


def test_check_prints_any_name_on_an_ascii_terminal(tmp_path):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ran = perdure("check", write_app(tmp_path, "name: Zoë\nroles: {a: {}}"), env=ascii_only)
    assert ran.stdout.startswith(r"Zo\xeb is sound"), ran.stderr
