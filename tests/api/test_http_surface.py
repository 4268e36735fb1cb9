"""The browsable reference, unknown query parameters, and the policy under the use cases."""

import html
import re

import pytest

from perdure.service import audit
from perdure.service.callers import Caller
from perdure.service.calls import Call as UseCaseCall
from perdure.spec.errors import Forbidden
from perdure.testing import Call
from tests.support import BANK, fresh


@pytest.fixture(scope="module")
def bank(start):
    with start(BANK) as served:
        yield served


def test_the_reference_shows_every_call_and_loads_nothing(bank):
    page = bank.http.get("/docs")
    described = bank.http.get("/openapi.json").json()
    text = html.unescape(page.text)
    for path, methods in described["paths"].items():
        assert all(f"<h3>{method.upper()} {path}</h3>" in text for method in methods)
    assert "It needs no credential, and lasts an hour." in text
    targets = {f"#{id}" for id in re.findall(r'id="(.*?)"', page.text)}
    assert set(re.findall(r'(?:href|src)="(.*?)"', page.text)) - targets == {"/openapi.json"}
    assert page.headers["content-security-policy"].startswith("default-src 'none'")


def test_unknown_query_parameters_are_refused_by_name(bank):
    reply = bank.http.get("/v1/runs?stauts=failed&limit=1&colour=red")
    assert reply.status_code == 422
    assert [error["field"] for error in reply.json()["errors"]] == ["stauts", "colour"]
    assert "Did you mean 'status'?" in reply.json()["detail"]


def test_a_call_with_an_unknown_parameter_changes_nothing(bank):
    path = f"/v1/conversations/{fresh()}"
    assert bank.http.post(f"{path}/messages?wiat=false", json={"content": "survey"}).status_code == 422
    assert bank.http.get(path).status_code == 404


def test_the_timeline_marks_a_tool_call_that_failed(bank, model):
    model.script(Call("pay", tag=fresh(), amount=20_000), Call("pay", tag=fresh(), amount=1), "Paid a little.")
    turn = bank.say(fresh(), "talk")
    steps = bank.http.get(f"/v1/runs/{turn['id']}/timeline").json()["steps"]
    assert [step["failed"] for step in steps if step["label"] == "tool pay"] == [True, False]


def test_a_use_case_asks_the_policy_itself(bank):
    def entries(scope):
        async def payload():
            return b""

        call = UseCaseCall(bank.stack.process, Caller("id", "default", [scope], ""), payload, "", payload)
        return bank.wait(audit.list_audit_entries(call))

    assert entries("audit").keys() == {"data", "next"}
    with pytest.raises(Forbidden):
        entries("chat")
