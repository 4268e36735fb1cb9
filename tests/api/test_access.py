import re

import jwt
import pytest

from perdure.testing import Call, until
from tests.support import fresh, results_in


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def token(desk, user, **fields):
    return bearer(desk.post("/v1/tokens", user=user, **fields)["token"])


def key(desk, *scopes, **fields):
    return bearer(desk.post("/v1/keys", scopes=scopes, **fields)["key"])


def routes(desk):
    paths = desk.get("/openapi.json")["paths"]
    return [(method, re.sub("{.*?}", "x", path)) for path in paths for method in paths[path] if path != "/healthz"]


def test_every_route_needs_a_credential_and_its_scope(desk):
    forged = jwt.encode({"sub": "u", "tenant": "default", "attributes": "{}", "exp": 2**40}, "k" * 64)
    auditor, searcher = key(desk, "audit"), key(desk, "search")
    assert len(routes(desk)) > 15
    for method, path in routes(desk):
        for headers in ({"Authorization": ""}, bearer("wrong"), bearer(forged)):
            assert desk.http.request(method, path, headers=headers).status_code == 401, path
        lacking = searcher if method == "get" else auditor
        assert desk.http.request(method, path, headers=lacking).status_code == 403, path


@pytest.mark.parametrize("stranger", ["another user", "another tenant"])
def test_strangers_find_nothing(either_desk, model, stranger):
    desk, name = either_desk, fresh()
    model.script(Call("pay", tag="t", amount=500))
    turn = desk.say(name, "pay", user="u1")
    run = desk.run("claim", {"tag": "t", "amount": 1}, user="u1")
    file = desk.http.post("/v1/files", files={"file": ("a.txt", b"mine")}, data={"user": "u1"}).json()["id"]
    them = token(desk, "u2") if stranger == "another user" else key(desk, "admin", tenant="other@example.com")
    reads = [f"conversations/{name}{tail}" for tail in ("", "/messages", "/events?follow=false")]
    reads += [f"runs/{turn['id']}", f"runs/{run['id']}", f"files/{file}"]
    for path in reads:
        assert desk.http.get(f"/v1/{path}", headers=them).status_code == 404, path
        assert desk.http.get(f"/v1/{path}", headers=token(desk, "u1")).status_code == 200, path
    for path in (f"conversations/{name}/cancel", f"runs/{run['id']}/cancel"):
        assert desk.http.post(f"/v1/{path}", headers=them).status_code == 404
    assert desk.http.get("/v1/runs", headers=them).json()["data"] == []
    deciding = desk.http.post(
        f"/v1/reviews/{desk.reviews(turn)[0]['id']}/decision", json={"decision": "approve"}, headers=them
    )
    assert deciding.status_code == (403 if stranger == "another user" else 404)

    attached = {"content": [{"type": "file", "file": file}], "user": "u2"}
    assert desk.http.post(f"/v1/conversations/{fresh()}/messages", json=attached, headers=them).status_code == 422
    model.script(Call("read_upload", file=file), "no")
    desk.http.post(f"/v1/conversations/{fresh()}/messages", json={"content": "read it", "user": "u2"}, headers=them)
    assert results_in(model.requests[1])[0]["error"]["code"] == "file_not_found"

    model.script("Hello, stranger.")
    reply = desk.http.post(f"/v1/conversations/{name}/messages", json={"content": "hi"}, headers=them)
    assert reply.status_code == (404 if stranger == "another user" else 200)
    assert all(len(request["messages"]) == 2 for request in model.requests)
    assert desk.get(f"/v1/conversations/{name}")["turns"] == 1


def test_a_token_carries_its_user_and_attributes_and_nothing_more(desk, model):
    mine, path = token(desk, "u1", attributes={"tier": "gold"}), f"/v1/conversations/{fresh()}/messages"
    file = desk.http.post("/v1/files", files={"file": ("a.txt", b"mine")}, headers=mine).json()["id"]
    model.script([Call("who_am_i"), Call("read_upload", file=file)], "ok")
    turn = desk.http.post(path, json={"content": "hi"}, headers=mine).json()
    who, text = (result["data"] for result in results_in(model.requests[1]))
    assert (who["user"], who["tenant"], who["attributes"], text) == ("u1", "default", {"tier": "gold"}, "mine")
    assert all(s["output"] is None for s in desk.http.get(f"/v1/runs/{turn['id']}", headers=mine).json()["steps"])
    assert desk.http.post(path, json={"content": "hi", "user": "u2"}, headers=mine).status_code == 403
    assert desk.http.post(path, json={"content": "hi", "user": "u2"}).status_code == 409
    assert desk.http.post("/v1/tokens", json={"user": "u1"}, headers=mine).status_code == 403
    assert desk.http.post("/v1/runs", json={"flow": "send"}, headers=mine).json()["code"] == "flow_not_public"


def test_a_token_expires(desk):
    brief = token(desk, "u1", expiresIn=1)
    until(lambda: desk.http.get("/v1/runs", headers=brief).json().get("code") == "token_expired")


def test_only_the_first_admin_key_reaches_other_tenants(desk):
    admin = key(desk, "admin")
    assert desk.http.post("/v1/keys", json={"scopes": ["chat"], "tenant": "other"}, headers=admin).status_code == 403
    request = {"json": {"scopes": ["chat"]}, "headers": admin | {"Idempotency-Key": "k"}}
    made, again = (desk.http.post("/v1/keys", **request).json() for _ in range(2))
    assert made == again and made["tenant"] == "default"
    stored = b"".join(path.read_bytes() for path in desk.stack.services.settings.data_dir.glob("perdure.db*"))
    assert made["id"].encode() in stored and made["key"].encode() not in stored
