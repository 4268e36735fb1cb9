"""What must not come back into a later prompt."""

from perdure.testing import Chunks, Refuse, until
from tests.support import delta, key, write_app

APP = """
name: withheld
roles:
  r: {permission_level: 4, tools: [request_human], middleware: MIDDLEWARE, window: {turns: 4}}
"""


def thought(reasoning):
    return Chunks([delta(reasoning_content=reasoning), delta("stop", content="Fine.")])


def test_reasoning_is_withheld_from_a_caller_of_a_lower_level(start, model, tmp_path):
    model.script(thought("TOPSECRET"), "Low.", "High.")
    with start(write_app(tmp_path, APP.replace("MIDDLEWARE", "[]"))) as app:
        app.say("c", "one")
        app.http.post(
            "/v1/conversations/c/messages", json={"content": "two"}, headers=key(app, "chat", permission_level=1)
        )
        app.say("c", "three")
    assert ["TOPSECRET" in str(request) for request in model.requests] == [False, False, True]


def test_reasoning_with_stand_ins_does_not_outlive_their_numbers(start, model, tmp_path):
    model.script(thought("Theirs is [EMAIL_1]"), "Again.")
    with start(write_app(tmp_path, APP.replace("MIDDLEWARE", "[redact]"))) as app:
        app.say("c", "I am me@example.com")
        app.say("c", "two")
    assert model.requests[1]["messages"][1] == {"role": "assistant", "content": "Fine.", "reasoning_content": ""}


def test_a_filtered_turn_is_kept_from_the_summary(start, model, tmp_path):
    model.respond = lambda request: Refuse(400, "content_filter") if "forbidden" in str(request) else "Yes."
    with start(write_app(tmp_path, APP.replace("MIDDLEWARE", "[]"))) as app:
        statuses = [app.say("c", text)["status"] for text in ("forbidden", *"abcdef")]
        assert statuses == ["failed"] + ["completed"] * 6
        assert until(lambda: app.get("/v1/conversations/c")["summary"]) == "Yes."
