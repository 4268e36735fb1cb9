import pytest

from tests.support import fresh

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b"{}", "content"),
        (b'{"content": "  "}', "content"),
        (b'{"content": 5}', "content"),
        (b'{"content": []}', "content"),
        (b'{"content": [{"type": "video"}]}', "content.0"),
        (b'{"content": [{"type": "image", "file": "nope"}]}', "content.0.file"),
        (b'{"content": "a", "user": ""}', "user"),
        (b'{"content": "a", "user": "a\\u0000"}', "user"),
        (b'{"content": "a", "locale": "not a locale"}', "locale"),
        (b'{"content": "a", "tenant": "other"}', "tenant"),
        (b'{"content": "a", "metadata": {"a": "%s"}}' % (b"x" * 20_000), "metadata"),
        (b'{"content": "a", "metadata": {"a": 1e999999999}}', "body"),
        (b'{"content": "a", "metadata": {"a": NaN}}', "body"),
        (b'{"content": "\\ud800"}', "body"),
        (b'{"content": "\xff"}', "body"),
        (b'{"content": ', "body"),
        (b"", "body"),
        (b"[" * 100 + b"]" * 100, "body"),
        (b"[" * 200_000, "body"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_a_bad_message_is_a_problem_that_names_the_field_and_stores_nothing(desk, body, field):
    response = desk.http.post(f"/v1/conversations/{(name := fresh())}/messages", content=body, headers=JSON)
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert response.json()["errors"][0]["field"] == field
    assert desk.http.get(f"/v1/conversations/{name}").status_code == 404


def test_an_oversized_body_is_refused_whether_or_not_it_declares_its_length(desk):
    path, megabyte = f"/v1/conversations/{fresh()}/messages", b" " * 1_000_000
    for response in (
        desk.http.post(path, content=megabyte * 5, headers=JSON),
        desk.http.post(path, content=iter([megabyte] * 5), headers=JSON),
        desk.http.post("/v1/files", files={"file": ("a", megabyte * 26)}),
    ):
        assert (response.status_code, response.json()["code"]) == (413, "too_large")
        assert " MB" in response.json()["detail"]


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "words"),
    [
        ("GET", "/v1/nothing", {}, 404, "Not Found"),
        ("PUT", "/v1/runs", {}, 405, "Not Allowed"),
        ("POST", "/v1/runs", {"json": {"flow": "clam"}}, 422, "Did you mean 'claim'?"),
        ("POST", "/v1/runs", {"json": {"flow": "claim", "input": {"tag": "t"}}}, 422, "input.amount"),
        ("POST", "/v1/runs", {"data": {"flow": "claim"}}, 422, "Content-Type: application/json"),
        ("GET", "/v1/runs?cursor=zzz", {}, 422, "cursor"),
        ("GET", "/v1/runs?limit=0", {}, 422, "limit"),
        ("GET", "/v1/runs/a%00b", {}, 422, "id"),
        ("GET", "/v1/conversations/x/events", {"headers": {"Last-Event-ID": "x"}}, 422, "last-event-id"),
        ("POST", "/v1/files", {"files": {"file": ("a", b"")}}, 422, "file: is empty"),
        ("POST", "/v1/rag/search", {"json": {"query": "a", "topK": 101}}, 422, "topK"),
        ("POST", "/v1/rag/index", {"json": {"documents": [{"path": "/a/../b", "text": "a"}]}}, 422, "documents.0.path"),
        ("POST", "/v1/intents/none/classify", {"json": {"texts": ["a"]}}, 404, "'none'"),
    ],
)
def test_other_bad_requests(desk, method, path, options, status, words):
    response = desk.http.request(method, path, **options)
    assert response.status_code == status and words in response.json()["detail"]


MANY = 200_000
PARTS = {"messageId": "a", "role": "user", "parts": [1] * MANY}
CLIENT = {"name": "a", "version": "1", "icons": [1] * MANY}
GREETING = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT}
SAID = {"role": "user", "content": [1] * MANY}


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/codec/decode", {"payloads": [1] * MANY}, "payloads.0"),
        ("/v1/chat/completions", {"model": "desk", "messages": [SAID]}, "messages.0.content"),
        ("/ag-ui", {"threadId": "t", "runId": "r", "messages": [1] * MANY}, "messages.0"),
        (
            "/v1/rag/index",
            {"documents": [{"path": "/a", "text": "a", "metadata": {"a": [{}] * 999}}] * 99},
            "documents.0",
        ),
        ("/a2a", {"id": 1, "method": "message/send", "params": {"message": PARTS}}, "params.message.parts.0"),
        ("/mcp", {"id": 1, "method": "initialize", "params": GREETING}, "params.clientInfo.icons.0"),
    ],
    ids=["codec", "openai", "ag-ui", "documents", "a2a", "mcp"],
)
def test_a_large_body_is_refused_at_its_first_wrong_item(desk, path, body, field):
    response = desk.http.post(path, json=body)
    fields = [error["field"] for error in response.json()["errors"]]
    assert response.status_code == 422 and fields[0].startswith(field)
    assert not [name for name in fields if "1" in name.split(".")]


def test_only_values_count_towards_the_limit_on_values(desk):
    response = desk.http.post("/v1/rag/index", json={"documents": [[]] * 1_500_000})
    assert (response.status_code, response.json()["detail"]) == (
        413,
        "The request body has over 2,000,000 JSON values.",
    )
    response = desk.http.post("/v1/rag/index", json={"documents": [{"text": '",[{' * 1_100_000}]})
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, "documents.0.path")
