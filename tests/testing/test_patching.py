"""A test's stand-ins must hold, or the real backend runs."""

import importlib
import sys
from unittest import mock

import pytest

from perdure.spec.errors import Fault
from tests.support import write_app

APP = """name: shop
flows:
  pay:
    nodes: {charge: {tool: charge, with: {amount: 5}}}
    edges: [{from: input, to: charge}]
    output: "{{ charge }}"
  fail:
    nodes:
      charge: {tool: charge, with: {amount: 5}}
      broken: {reply: "{{ charge | length / 0 }}"}
    edges: [{from: input, to: charge}, {from: charge, to: broken}]
"""
TOOLS = '''
import backend
from perdure import tool

@tool(undo=lambda: backend.refund())
async def charge(amount: int) -> str:
    """Charges.

    Args:
        amount: How much.
    """
    return backend.charge()
'''
BACKEND = """
refunds = []
def charge(): return "real"
def refund(): refunds.append(1)
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    folder = write_app(tmp_path / "shop_app", APP, TOOLS, **{"backend.py": BACKEND})
    monkeypatch.syspath_prepend(folder)
    names = ("tools", "backend", "shop_app", "shop_app.backend")
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield folder
    for name in names:
        sys.modules.pop(name, None)


def paid(start, folder, **options):
    with start(folder, **options) as app:
        return app.run("pay")["output"]


def test_a_patch_holds_even_after_another_app_with_the_same_modules(start, shop, tmp_path, monkeypatch):
    other = write_app(tmp_path / "other", APP, TOOLS, **{"backend.py": BACKEND.replace("real", "other")})
    importlib.import_module("tools")
    monkeypatch.setattr("backend.charge", lambda: "fake")
    with start(other) as app:
        assert app.run("pay")["output"] == "other"
        assert paid(start, shop) == "fake"
    monkeypatch.setattr("backend.charge", lambda: "second fake")
    assert paid(start, shop) == "second fake"


def test_a_patch_holds_on_a_module_imported_through_the_apps_folder(start, shop, monkeypatch):
    monkeypatch.syspath_prepend(shop.parent)
    monkeypatch.setattr(importlib.import_module("shop_app.backend"), "charge", lambda: "fake")
    assert paid(start, shop) == "fake"
    importlib.import_module("backend")
    with pytest.warns(UserWarning, match="imported twice"):
        paid(start, shop)


def test_an_edit_is_seen_and_a_patch_of_another_module_still_holds(start, shop, monkeypatch):
    importlib.import_module("tools")
    monkeypatch.setattr("backend.charge", lambda: "fake")
    assert paid(start, shop) == "fake"
    (shop / "tools.py").write_text(TOOLS.replace("backend.charge()", "backend.charge().upper()"))
    with pytest.warns(UserWarning, match="tools"):
        assert paid(start, shop) == "FAKE"
    (shop / "backend.py").write_text(BACKEND.replace("real", "anew"))
    with pytest.warns(UserWarning, match="backend"):
        assert paid(start, shop) == "ANEW"


def test_modules_that_the_test_did_not_import_begin_afresh_on_the_tools_thread(start, shop, monkeypatch):
    (shop / "backend.py").write_text(
        "import sqlite3\n"
        "db = sqlite3.connect(':memory:')\n"
        "def charge():\n"
        "    db.execute('create table once (id)')\n"
        "    return 'real'\n"
    )
    assert [paid(start, shop), paid(start, shop)] == ["real", "real"]
    monkeypatch.setattr("backend.charge", lambda: "fake")
    assert paid(start, shop) == "fake"


def test_a_replaced_tool_gets_the_arguments_and_the_real_undo_never_runs(start, shop):
    backend = importlib.import_module("backend")
    fake = mock.AsyncMock(return_value="fake")
    with start(shop, tools={"charge": fake}) as app:
        assert app.run("pay")["output"] == "fake"
        fake.assert_awaited_once_with(amount=5)
        assert app.settled(app.run("fail"))["effects"] == [{"tool": "charge", "status": "undone"}]
    assert backend.refunds == []
    assert paid(start, shop, tools={"charge": lambda amount, ctx: ctx.tenant}) == "default"


@pytest.mark.parametrize(
    ("tools", "message"), [({"chrage": print}, "Did you mean 'charge'"), ({"charge": lambda total: ""}, "amount")]
)
def test_a_replacement_that_fits_no_tool_is_refused(start, shop, tools, message):
    with pytest.raises(Fault, match=message):
        paid(start, shop, tools=tools)
