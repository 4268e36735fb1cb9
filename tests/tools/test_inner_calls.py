"""The calls that a tool makes through its context. An exception stands for a crash: either runs it again from its start."""

import asyncio
import itertools
import json
import threading
from decimal import Decimal

import openai
import pytest
from sqlalchemy import func, select

from perdure import ToolError
from perdure.store import tables
from perdure.testing import Call, Chunks, Refuse, Say, replay, until, user_text
from tests.support import ROOT, delta, fresh, key, perdure, results_in

WRAPPED = ROOT / "tests" / "apps" / "wrapped"


@pytest.fixture(scope="module")
def served(start):
    with start(WRAPPED) as served:
        yield served


class App:
    def __init__(self, served):
        self.served = served
        self.tools = served.stack.services.toolbox.tools
        self.done = self.tools["act"].function.__globals__["DONE"]
        self.done.clear()

    def __getattr__(self, name):
        return getattr(self.served, name)

    def input_for(self, agent):
        self.tools["act"].function.__globals__["AGENTS"][name := fresh()] = agent
        return {"agent": name}

    def wrap(self, flow, agent, **fields):
        return self.run(flow, self.input_for(agent), **fields)

    def timeline(self, run, **options):
        return self.http.get(f"/v1/runs/{run['id']}/timeline", **options).json()["steps"]

    def retry(self, run):
        self.post(f"/v1/runs/{run['id']}/retry")
        return self.settled(run)


@pytest.fixture
def app(served):
    return App(served)


@pytest.fixture
def numbered(model):
    """A model whose every answer is different, and names its question."""
    numbers = itertools.count(1)
    model.respond = lambda request: f"{user_text(request)} {next(numbers)}"
    return model


async def ask(ctx, text, model="default"):
    answer = await ctx.async_openai(model).chat.completions.create(
        model="any", messages=[{"role": "user", "content": text}]
    )
    return answer.choices[0].message.content


def crashing_once(agent):
    """Returns what the agent gave in each of two attempts."""
    given = []

    async def twice(ctx):
        given.append(await agent(ctx, len(given)))
        if len(given) == 1:
            raise RuntimeError
        return given

    return twice


def test_calls_side_by_side_get_their_own_answers_in_whatever_order_they_come_again(app, numbered):
    async def agent(ctx, attempt):
        questions = sorted("abcdef", reverse=bool(attempt))
        return dict(zip(questions, await asyncio.gather(*(ask(ctx, each) for each in questions)), strict=True))

    first, second = app.wrap("read", crashing_once(agent))["output"]
    assert first == second and all(answer[0] == question for question, answer in second.items())
    assert len(numbered.requests) == 6


def test_identical_requests_get_an_answer_each_and_another_request_gets_a_new_one(app, numbered):
    async def agent(ctx, attempt):
        return [await ask(ctx, text) for text in (f"at {attempt}", "same", "same", str(ctx.now.year > 2000))]

    first, second = app.wrap("read", crashing_once(agent))["output"]
    assert (first, second) == (["at 0 1", "same 2", "same 3", "True 4"], ["at 1 5", "same 2", "same 3", "True 4"])


def test_no_other_run_or_model_gets_a_record(app, numbered):
    async def agent(ctx):
        return [await ask(ctx, "q"), await ask(ctx, "q", "responses")]

    assert [app.wrap("read", agent)["output"] for _ in range(2)] == [["q 1", "q 2"], ["q 3", "q 4"]]


def test_a_failed_call_is_paid_for_and_is_no_answer(app, model):
    async def agent(ctx, attempt):
        try:
            return await ask(ctx, "q")
        except openai.InternalServerError as error:
            return error.code

    model.script(Chunks([delta(content="Half of")]), "Whole.")
    run = app.wrap("read", crashing_once(agent))
    assert run["output"] == ["model_unavailable", "Whole."]
    broken, whole, _ = app.timeline(run)
    assert (broken["failed"], whole["failed"]) == (True, False) and broken["usage"]["estimated"]
    assert run["usage"]["output_tokens"] == broken["usage"]["output_tokens"] + whole["usage"]["output_tokens"]


def test_a_failure_that_is_not_caught_fails_the_tool_with_its_code_and_without_the_key(app, model):
    model.script(Refuse(401, "The key scripted-key is wrong."))
    run = app.wrap("read", lambda ctx: ask(ctx, "q"))
    assert run["error"]["code"] == "model_unauthorized" and len(model.requests) == 1
    assert "scripted-key" not in json.dumps([run, app.timeline(run)])
    assert "Did you mean 'flaky'" in app.wrap("read", lambda ctx: ask(ctx, "q", "flakey"))["error"]["message"]


def test_the_fallback_answers(app, model):
    model.script(Refuse(500), "Here.")
    assert app.wrap("read", lambda ctx: ask(ctx, "q", "flaky"))["output"] == "Here."
    assert [path for path, _ in model.received] == ["/v1/chat/completions", "/v1/messages"]


def test_a_call_that_outlasts_its_attempt_is_taken_over_by_the_next(app, model):
    attempts = []

    async def agent(ctx):
        attempts.append(ctx)
        return await ask(ctx, "q")

    model.script(Say("one two three", pause=0.5))
    assert app.wrap("hasty", agent)["output"] == "one two three"
    assert len(attempts) > 1 and len(model.requests) == 1
    with pytest.raises(openai.BadRequestError, match="is over"):
        asyncio.run(ask(attempts[0], "too late"))


def test_calls_are_priced_traced_and_shown(app, model, spans):
    model.script("<think>Hm.</think>Yes.")
    run = app.wrap("read", lambda ctx: ask(ctx, "Is it?"))
    inner, outer = app.timeline(run)
    assert (inner["label"], outer["label"], outer["usage"]) == ("model default in read", "tool read", None)
    assert (inner["input"], inner["output"]) == ([{"role": "user", "content": "Is it?"}], {"text": "Yes.", "calls": []})
    usage = run["usage"]
    assert Decimal(str(usage["cost"])) * 10**6 == 2 * usage["input_tokens"] + 10 * usage["output_tokens"] > 0
    named = {span.name: span for span in spans.get_finished_spans()}
    assert named["chat scripted"].parent.span_id == named["execute_tool read"].context.span_id


def test_a_spent_budget_stops_the_agent(app, numbered):
    async def agent(ctx):
        return [await ask(ctx, "q") for _ in range(3)]

    body = {"flow": "read", "input": app.input_for(agent)}
    run = app.http.post("/v1/runs?wait=true", json=body, headers=key(app, "admin", tenant="poor")).json()
    assert run["error"]["code"] == "budget_spent" and len(numbered.requests) == 1


@pytest.mark.parametrize(("role", "is_hidden"), [("private", True), ("clerk", False), (None, True)])
def test_the_middleware_of_the_calling_role_runs_or_else_that_of_every_role(app, model, role, is_hidden):
    given = app.input_for(lambda ctx: ask(ctx, "Mail ann@example.com"))
    model.respond = lambda request: "Done." if "tools" in request else user_text(request)
    model.script(*([Call("read" if role == "private" else "act", **given)] if role else []))
    run = app.run(f"as_{role}") if role else app.run("read", given)
    (inner,) = [request for request in model.requests if "tools" not in request]
    assert user_text(inner) == ("Mail [EMAIL_1]" if is_hidden else "Mail ann@example.com")
    (shown,) = [step for step in app.timeline(run) if " in " in step["label"]]
    assert shown["output"]["text"] == "Mail ann@example.com"


def test_a_reader_below_the_role_sees_nothing_of_its_tools_calls(app, model):
    model.script(Call("read", **app.input_for(lambda ctx: ask(ctx, "quetzal"))), "wombat", "Done.")
    run = app.run("as_senior")
    assert "wombat" in json.dumps(app.timeline(run))
    shown = app.timeline(run, headers=key(app, "admin", permission_level=1))
    assert len(shown) == 4 and "wombat" not in json.dumps(shown) and "quetzal" not in json.dumps(shown)


def test_a_retry_asks_again_only_the_question_on_whose_answer_the_tool_failed(app, model):
    async def agent(ctx):
        return [await ask(ctx, "first"), int(await ask(ctx, "second"))]

    model.script("One.", "two", Refuse(400), "2")
    run = app.wrap("read", agent)
    assert run["error"]["code"] == "tool_failed" and len(model.requests) == 2
    assert app.retry(run)["error"]["code"] == "model_refused"
    run = app.retry(run)
    assert run["output"] == ["One.", 2] and [user_text(each) for each in model.requests] == ["first"] + ["second"] * 3
    assert run["usage"]["output_tokens"] == 3


def test_by_default_an_agent_is_not_run_again_until_a_person_says_so(app, numbered):
    run = app.wrap("once", crashing_once(lambda ctx, attempt: ask(ctx, "q")))
    (review,) = app.reviews(run)
    assert review["kind"] == "outcome_unknown"
    app.decide(review, "retry")
    assert app.settled(run)["output"] == ["q 1", "q 1"]


def test_payments_are_made_once_in_whatever_order_they_come_again(app):
    async def agent(ctx, attempt):
        amounts = sorted([1, 2, 2, *[3] * attempt], reverse=bool(attempt))
        return sorted(await asyncio.gather(*(ctx.call(app.tools["pay"], amount=amount) for amount in amounts)))

    run = app.wrap("act", crashing_once(agent))
    assert run["output"][1] == ["paid 1", "paid 2", "paid 2", "paid 3"]
    assert app.done == ["pay 1", "pay 2", "pay 2", "pay 3"]


@pytest.mark.parametrize(("decision", "done"), [("done", ["pay 5 0"]), ("retry", ["pay 5 0", "pay 5 1"])])
def test_the_same_payment_in_other_words_goes_to_a_person(app, decision, done):
    async def agent(ctx, attempt):
        return await ctx.call(app.tools["pay"], amount=5, memo=str(attempt))

    run = app.wrap("act", crashing_once(agent))
    (review,) = app.reviews(run)
    assert (review["kind"], review["values"]["wanted"]["memo"], app.done) == ("already_done", "1", ["pay 5 0"])
    app.decide(review, decision)
    assert (app.settled(run)["status"], app.done) == ("completed", done)


def test_a_refusal_comes_again_as_it_was(app):
    async def agent(ctx, attempt):
        try:
            await ctx.call(app.tools["pay"], amount=-1)
        except ToolError as error:
            return [error.code, await ctx.call(app.tools["pay"], amount=1)]

    assert app.wrap("act", crashing_once(agent))["output"] == [["bad_amount", "paid 1"]] * 2
    assert app.done == ["pay 1"]


def test_a_payment_of_unknown_outcome_is_asked_about_alone(app):
    run = app.wrap("act", lambda ctx: ctx.call(app.tools["pay"], amount=5, memo="drop"))
    (review,) = app.reviews(run)
    assert (review["kind"], review["tool"]) == ("outcome_unknown", "pay")
    app.decide(review, "done", result="paid after all")
    assert (app.settled(run)["output"], app.done) == ("paid after all", ["pay 5 drop"])


def test_approvals_are_asked_for_in_turn_and_cannot_be_edited(app):
    async def agent(ctx):
        return await asyncio.gather(*(ctx.call(app.tools["pay"], amount=amount) for amount in (200, 300)))

    run = app.wrap("act", agent)
    for amount in (200, 300):
        (review,) = app.reviews(app.settled(run))
        assert (review["values"]["amount"], review["editable"]) == (amount, [])
        app.decide(review, "approve")
    assert (app.settled(run)["output"], app.done) == (["paid 200", "paid 300"], ["pay 200", "pay 300"])


def test_an_agent_within_an_agent_waits_and_goes_on(app, numbered):
    async def inner(ctx):
        return [await ask(ctx, "q"), await ctx.call(app.tools["pay"], amount=200)]

    given = app.input_for(inner)

    async def outer(ctx):
        return [await ask(ctx, "q"), *await ctx.call(app.tools["act"], **given)]

    run = app.wrap("act", outer)
    app.decide(app.reviews(run)[0], "approve")
    assert (app.settled(run)["output"], app.done) == (["q 1", "q 2", "paid 200"], ["pay 200"])


def test_a_worker_that_has_lost_the_step_buys_nothing_more(app, numbered):
    refusals = []

    async def agent(ctx):
        first = await ask(ctx, "a")
        if not refusals:
            taken = tables.claims.update().where(tables.claims.c.run_id == ctx.run_id).values(worker=None)
            await asyncio.to_thread(app.wait, app.stack.services.db.write(lambda tx: tx.run(taken)))
        try:
            return [first, await ask(ctx, "b")]
        except openai.BadRequestError as error:
            refusals.append(error.body["message"])
            raise

    assert app.wrap("read", agent)["output"] == ["a 1", "b 2"]
    assert refusals == ["Another worker has taken this step over."]


def test_a_plain_function_has_a_client_and_cannot_take_a_wait_for_an_error(app, numbered):
    def agent(ctx):
        answer = ctx.openai().responses.create(model="any", input="q").output_text
        try:
            return [answer, ctx.wait(ctx.call(app.tools["pay"], amount=200))]
        except Exception:
            app.done.append("apology")

    run = app.wrap("plain", agent)
    app.decide(app.reviews(run)[0], "approve")
    assert (app.settled(run)["output"], app.done) == (["q 1", "paid 200"], ["pay 200"])


@pytest.mark.parametrize(
    ("flow", "tool", "arguments", "code"),
    [
        ("read", "pay", {"amount": 1}, "bad_tool"),
        ("act", "pay", {"amount": "much"}, "invalid_arguments"),
        ("act", "pay", {"amount": object()}, "invalid_arguments"),
        ("act", "cancel_booking", {}, "confirmation_impossible"),
    ],
)
def test_a_call_that_cannot_be_made_says_why(app, flow, tool, arguments, code):
    assert app.wrap(flow, lambda ctx: ctx.call(app.tools[tool], **arguments))["error"]["code"] == code
    assert app.done == []


def test_a_tool_has_no_more_permission_than_its_role_and_cannot_recurse_without_end(app, model):
    async def recursing(ctx):
        return await ctx.call(app.tools["act"], **endless)

    endless = app.input_for(recursing)
    model.script(Call("act", **app.input_for(lambda ctx: ctx.call(app.tools["secret"]))), Call("act", **endless), "No.")
    app.say(fresh(), "Go.")
    assert [result["error"]["code"] for result in results_in(model.requests[-1])] == ["permission_denied", "call_limit"]


def test_a_role_is_told_what_a_failed_agent_has_done(app, model):
    async def agent(ctx):
        await ctx.call(app.tools["pay"], amount=5)
        raise RuntimeError

    model.script(Call("act", **app.input_for(agent)), "Sorry.")
    app.say(fresh(), "Go.")
    assert "it called pay" in results_in(model.requests[-1])[0]["note"] and app.done == ["pay 5"]


def test_a_failure_undoes_the_calls_and_a_retry_makes_only_those_again(app, model):
    async def agent(ctx):
        await ctx.call(app.tools["pay"], amount=5)
        await ctx.call(app.tools["book"], room=await ask(ctx, "Which?"))
        return await ask(ctx, "And?")

    model.script("7", Refuse(400), "Done.")
    run = app.wrap("act", agent)
    assert (run["status"], app.done) == ("failed", ["pay 5", "book 7", "free 7"])
    assert {"tool": "pay", "status": "stands"} in run["effects"]
    assert (app.retry(run)["output"], app.done[3:]) == ("Done.", ["book 7"])


def test_a_cancelled_agent_makes_no_further_call_and_is_undone(app, numbered):
    gate = threading.Event()

    async def agent(ctx):
        await ctx.call(app.tools["book"], room="7")
        await asyncio.to_thread(gate.wait, 60)
        return await ask(ctx, "q")

    run = app.post("/v1/runs", flow="act", input=app.input_for(agent))
    until(lambda: app.done)
    cancelling = threading.Thread(target=app.post, args=(f"/v1/runs/{run['id']}/cancel",))
    cancelling.start()
    halted = select(tables.runs.c.id).where(tables.runs.c.id == run["id"], tables.runs.c.cancelled_at.is_not(None))
    until(lambda: app.wait(app.stack.services.db.read(lambda tx: tx.rows(halted))))
    gate.set()
    cancelling.join()
    assert (app.settled(run)["status"], app.done, numbered.requests) == ("cancelled", ["book 7", "free 7"], [])
    assert app.settled(run)["effects"] == [{"tool": "book", "status": "undone"}]


def test_cancelling_an_agent_that_reads_stops_its_call_and_counts_it(app, model):
    model.script(Say("word " * 500, pause=0.1))
    run = app.post("/v1/runs", flow="read", input=app.input_for(lambda ctx: ask(ctx, "q")))
    until(lambda: model.requests)
    app.post(f"/v1/runs/{run['id']}/cancel")
    until(lambda: model.abandoned and app.get(f"/v1/runs/{run['id']}")["usage"]["input_tokens"])


def test_a_replay_gives_the_recorded_result_and_runs_no_agent(app, numbered, tmp_path):
    async def agent(ctx):
        return [await ask(ctx, "q"), await ctx.call(app.tools["pay"], amount=200)]

    run = app.wrap("act", agent)
    app.decide(app.reviews(run)[0], "approve")
    assert app.settled(run)["status"] == "completed"
    perdure(
        "replay", "export", tmp_path, "--run", run["id"], "--url", app.stack.url, "--key", app.stack.key, check=True
    )
    assert replay(WRAPPED, tmp_path) == [] and len(numbered.requests) == 1


def test_on_postgres_records_are_replayed_and_go_with_their_user(start, new_postgres, model):
    async def agent(ctx):
        return [await ask(ctx, "nul \0"), int(await ask(ctx, "second"))]

    with start(WRAPPED, database_url=new_postgres()) as served:
        app = App(served)
        model.script("One.", "two", "2")
        assert app.retry(app.wrap("read", agent, user="gone"))["output"] == ["One.", 2]

        def rows():
            count = select(func.count()).select_from(tables.steps)
            return app.wait(app.stack.services.db.read(lambda tx: tx.rows(count)[0][0]))

        assert rows() == 4
        app.http.delete("/v1/users/gone").raise_for_status()
        until(lambda: rows() == 0)


def test_a_retry_runs_a_roles_agent_again_if_its_call_was_undone(app, model):
    given = app.input_for(lambda ctx: ctx.call(app.tools["book"], room="7"))
    model.script(Call("act", **given), Refuse(400), "Booked.")
    run = app.run("as_clerk")
    assert (run["status"], app.done) == ("failed", ["book 7", "free 7"])
    assert (app.retry(run)["status"], app.done[2:]) == ("completed", ["book 7"])


def test_a_retry_makes_a_call_again_that_a_person_found_to_have_had_no_effect(app):
    run = app.wrap("act", lambda ctx: ctx.call(app.tools["pay"], amount=5, memo="drop"))
    app.decide(app.reviews(run)[0], "failed")
    assert app.settled(run)["status"] == "failed"
    assert (app.retry(run)["status"], app.done) == ("waiting", ["pay 5 drop"] * 2)
