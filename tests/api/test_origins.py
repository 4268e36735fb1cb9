"""Which pages may call the API, and the scripts that are served to them."""

import subprocess

import httpx2
import pytest

from perdure.api import scripts
from perdure.runtime.settings import read_settings
from perdure.spec.errors import Fault
from tests.support import DESK, node_packages, refusal

SHOP = "https://shop.example.com"


@pytest.fixture(scope="module")
def shared(start):
    with start(DESK, cors_origins=SHOP) as served:
        yield served


def preflight(app, origin, path="/v1/conversations/c/messages"):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,idempotency-key"}
    return httpx2.options(app.stack.url + path, headers={"Origin": origin, **asked})


def test_origins_are_read_as_a_browser_writes_them(monkeypatch):
    assert read_settings().cors_origins == []
    written = " HTTPS://Shop.Example.com:443/, http://localhost:3000,,http://[::1]:80,https://bücher.example,capacitor://localhost"
    monkeypatch.setenv("PERDURE_CORS_ORIGINS", written)
    expected = [SHOP, "http://localhost:3000", "http://[::1]", "https://xn--bcher-kva.example", "capacitor://localhost"]
    assert read_settings().cors_origins == expected


@pytest.mark.parametrize(
    ("origin", "fix"),
    [
        ("*", "no wildcard"),
        ("https://*.example.com", "no wildcard"),
        ("shop.example.com", "a scheme and a host"),
        ("localhost:3000", "a scheme and a host"),
        ("null", "a scheme and a host"),
        ("https://a.example https://b.example", "commas between"),
        ("https://a.example;https://b.example", "is not an origin"),
        ("https://a.example:99999", "a scheme and a host"),
        ("https://a.example/{chat}", "Leave out"),
    ],
)
def test_a_bad_origin_is_named_with_its_fix(monkeypatch, origin, fix):
    monkeypatch.setenv("PERDURE_CORS_ORIGINS", f"{SHOP},{origin}")
    with pytest.raises(Fault) as error:
        read_settings()
    assert error.value.message.startswith(f"PERDURE_CORS_ORIGINS: {origin!r}") and fix in error.value.message


def test_by_default_no_origin_is_let_in(desk):
    assert refusal(preflight(desk, SHOP)) == (403, "wrong_origin")
    assert "access-control-allow-origin" not in desk.http.get("/v1/runs", headers={"Origin": SHOP}).headers


def test_a_named_origin_can_read_replies_and_refusals(shared):
    replies = [
        preflight(shared, SHOP),
        shared.http.get("/v1/runs", headers={"Origin": SHOP}),
        shared.http.get("/v1/runs", headers={"Origin": SHOP, "Authorization": "Bearer wrong"}),
        shared.http.get("/mcp", headers={"Origin": SHOP}),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 401, 405]
    for reply in replies:
        assert reply.headers["access-control-allow-origin"] == SHOP
        assert "access-control-allow-credentials" not in reply.headers


@pytest.mark.parametrize("origin", ["http://shop.example.com", f"{SHOP}:8443", f"{SHOP}.example.org", "null"])
def test_an_origin_that_is_not_named_is_refused(shared, origin):
    sent = shared.http.post("/v1/conversations/c/messages", json={"content": "Hi"}, headers={"Origin": origin})
    for reply in (preflight(shared, origin), sent):
        assert refusal(reply) == (403, "wrong_origin") and "access-control-allow-origin" not in reply.headers
    assert shared.http.get("/v1/conversations/c").status_code == 404
    assert shared.http.get("/v1/runs", headers={"Origin": shared.stack.url}).status_code == 200


def test_the_consoles_cookie_is_of_no_use_to_another_origin(shared):
    with httpx2.Client(base_url=shared.stack.url) as browser:
        browser.get(shared.post("/v1/logins")["path"])
        fetched = {"Origin": SHOP, "Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "cors"}
        pictured = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "no-cors"}
        linked = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
        for path in ("/v1/runs", "/console/runs"):
            statuses = [
                browser.get(path, headers=h).status_code for h in ({}, linked, fetched, pictured, {"Origin": SHOP})
            ]
            assert statuses == [200, 200, 401, 401, 401]
        assert "access-control-allow-origin" not in browser.get("/console/login", headers=fetched).headers


def test_the_scripts_need_no_credential_and_are_cached(shared):
    for path in ("/widget.js", "/js/client.js", "/js/conversation.js"):
        script = httpx2.get(shared.stack.url + path, headers={"Origin": "https://any.example"})
        assert script.status_code == 200 and script.headers["content-type"].startswith("text/javascript")
        again = httpx2.get(shared.stack.url + path, headers={"If-None-Match": script.headers["etag"]})
        assert again.status_code == 304
    assert httpx2.get(f"{shared.stack.url}/js/widget.css").status_code == 404


def test_the_scripts_agree_with_their_types():
    folder, environment = node_packages("typescript", "typescript@5.9.3")
    options = "--noEmit --strict --allowJs --checkJs --target es2023 --module es2022 --moduleResolution bundler"
    command = [
        folder / "node_modules" / ".bin" / "tsc",
        *options.split(),
        "--skipLibCheck",
        *scripts.FOLDER.glob("*.js"),
    ]
    checked = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")
