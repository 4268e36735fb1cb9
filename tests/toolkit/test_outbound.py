"""Webhooks and mail, against real servers on loopback. Signatures are checked by the specification's own library."""

import base64
import email.policy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller
from standardwebhooks import Webhook

from perdure.testing import until
from perdure.workers.temporal_server import free_port
from tests.support import DESK, OFFICE, upload, write_app

SECRET = "whsec_" + base64.b64encode(b"a secret of some length").decode()


@pytest.fixture
def receiver():
    """Refuses the first attempt at each message."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = Webhook(SECRET).verify(self.rfile.read(int(self.headers["content-length"])), dict(self.headers))
            known = self.headers["webhook-id"] in server.tried
            server.tried.add(self.headers["webhook-id"])
            server.events += [event] if known else []
            self.send_response(204 if known else 503)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tried, server.events, server.url = set(), [], f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_each_event_of_a_review_is_announced_up_to_its_default_outcome(start, receiver):
    with start(DESK, webhook_url=receiver.url, webhook_secret=SECRET) as desk:
        run = desk.run("nagging")
        until(lambda: {"review.closed", "run.completed"} <= {event["type"] for event in receiver.events})
        assert desk.settled(run)["output"] is True
    events = sorted(receiver.events, key=lambda event: event["timestamp"])
    kinds = [(event["type"], event["data"]["queue"]) for event in events[:-1]]
    assert (kinds[0], kinds[-1]) == (("review.opened", "adjusters"), ("review.closed", "managers"))
    assert ("review.reminder", "adjusters") in kinds and ("review.escalated", "managers") in kinds
    assert {event["data"]["run_id"] for event in events} == {run["id"]}


def test_each_run_that_ends_is_announced_once_with_none_of_its_data(start, receiver):
    with start(OFFICE, webhook_url=receiver.url, webhook_secret=SECRET) as office:
        office.run(
            "guarded", {"payee": "secret", "amount": 5}, external_id="a", user="secret", metadata={"k": "secret"}
        )
        office.run("pay", {"payee": "secret closed", "amount": 5}, external_id="b")
        office.run("later", {"until": "1d"}, external_id="c")
        office.post("/v1/runs/c/cancel")
        until(lambda: len(receiver.events) >= 4)
    assert {(e["type"], *map(e["data"].get, ("flow", "external_id", "error_code"))) for e in receiver.events} == {
        ("run.completed", "guarded", "a", None),
        ("run.completed", "tidy", None, None),
        ("run.failed", "pay", "b", "closed"),
        ("run.cancelled", "later", "c", None),
    }
    assert len(receiver.tried) == 4 and "secret" not in str(receiver.events)


def test_the_ready_tools(start, receiver, tmp_path):
    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(
                (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
            )
            return "250 OK"

    received, smtp = [], Controller(Mailbox(), "127.0.0.1", free_port())
    tools = f"""
from perdure.toolkit import email_tool, webhook_tool
hook = webhook_tool(name="hook", url={receiver.url!r}, secret={SECRET!r})
server = "smtp://127.0.0.1:{smtp.port}"
mail = email_tool(name="mail", server=server, sender="a@example.com", to="b@example.com", retries=0)
"""
    flow = '{nodes: {call: {tool: %s, with: "{{ input }}"}}, edges: [{from: input, to: call}]}'
    with start(write_app(tmp_path, f"name: a\nflows: {{hook: {flow % 'hook'}, mail: {flow % 'mail'}}}", tools)) as app:
        assert app.run("hook", {"type": "claim.paid", "data": {"amount": 1.5}})["status"] == "completed"
        letter = {
            "subject": "你好\r\nBcc: c@example.com",
            "body": "正文",
            "attachments": [upload(app, b"\0\1", name="收据.png")],
        }
        run = app.run("mail", letter, user="demo")
        assert run["error"]["code"] == "smtp_unavailable"
        smtp.start()
        try:
            app.post(f"/v1/runs/{run['id']}/retry")
            assert app.settled(run)["status"] == "completed"
        finally:
            smtp.stop()
    assert [(event["type"], event["data"]) for event in receiver.events] == [("claim.paid", {"amount": 1.5})]
    ((recipients, message),) = received
    assert (recipients, message["subject"]) == (["b@example.com"], "你好 Bcc: c@example.com")
    assert [(part.get_filename(), part.get_content()) for part in message.iter_attachments()] == [("收据.png", b"\0\1")]
