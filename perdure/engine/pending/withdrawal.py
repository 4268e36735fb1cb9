"""The customer takes back a request that waits for a person: in plain words, or through a role's tool."""

from typing import Literal

from perdure.engine.pending import turns
from perdure.engine.runs import endings, handovers
from perdure.engine.runs.endings import Ending
from perdure.engine.steps.context import StepContext
from perdure.forms.agreement import read_agreement
from perdure.forms.withdrawal import Withdrawal, read_handover_withdrawal, read_withdrawal
from perdure.runtime.services import Services
from perdure.spec.data.forms import HeldForPerson
from perdure.spec.data.messages import Message, text_of
from perdure.spec.data.results import ToolResult, failure, success
from perdure.spec.handover import HANDOVER_FLOW
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, preview
from perdure.spec.wording import Wording, choose
from perdure.store import tables as t
from perdure.store.transaction import Tx
from perdure.store.work import dialogue, reviews, runs, threads
from perdure.store.work.runs import Run

Answer = Literal["withdrawn", "is it meant", "kept"]
_OF_A_TURN: dict[Answer, Wording] = {
    "withdrawn": {"en": "Your request{about} is withdrawn.", "zh": "您的请求{about}已撤回。"},
    "is it meant": {
        "en": "Do you want to withdraw your request{about}, “{said}”?",
        "zh": "您要撤回“{said}”这个请求{about}吗？",
    },
    "kept": {"en": "All right, your request{about} stays with our team.", "zh": "好的，您的请求{about}会继续处理。"},
}
_OF_A_HANDOVER: dict[Answer, Wording] = {
    "withdrawn": handovers.WITHDRAWN,
    "is it meant": {"en": "Do you want to withdraw your request for a person?", "zh": "您要取消呼叫人工客服吗？"},
    "kept": {"en": "All right, a person is still asked for.", "zh": "好的，会继续为您呼叫人工客服。"},
}
# In the output of a turn that asked whether a withdrawal was meant: the run in question.
_ASKED = "asked_to_withdraw"


def _withdrawable(tx: Tx, run: Run) -> list[Run]:
    """Not one whose effect is being checked, since that may have happened."""
    waiting = [turn for turn in turns.others(tx, run) if not turn.halted]
    return [turn for turn in waiting if all(review.kind == "approval" for review in turns.open_reviews(tx, turn))]


def _requests(tx: Tx, run: Run) -> list[Run]:
    """With the request for a person, oldest first."""
    handover = handovers.pending(tx, run.thread_id)
    return sorted([*_withdrawable(tx, run), *filter(None, [handover])], key=lambda request: request.created_at)


def _withdraw(tx: Tx, request: Run) -> None:
    # The turn that withdraws it says so.
    tx.update(t.runs, request.id, notes=request.notes | {"told": None})
    endings.request_cancel(tx, request)


def _opening_words(turn: Run) -> str:
    return str(turn.answer.input["content"]) if turn.answer else text_of(turn.input)


def _reading(tx: Tx, text: str, request: Run) -> Withdrawal | None:
    if request.flow == HANDOVER_FLOW:
        return read_handover_withdrawal(text)
    tools = [review.tool for review in reviews.of_family(tx, request.id) if review.tool]
    reading = read_withdrawal(text, tools, _opening_words(request))
    # A turn is withdrawn whole, and the customer may mean only one of its calls.
    return "unsure" if reading == "named" and len(turns.open_reviews(tx, request)) > 1 else reading


def _answer(tx: Tx, run: Run, answer: Answer, request: Run) -> None:
    locale = run.requester.locale
    if answer == "withdrawn":
        _withdraw(tx, request)
    if request.flow == HANDOVER_FLOW:
        text = choose(_OF_A_HANDOVER[answer], locale)
    else:
        said = preview(_opening_words(request), 80)
        text = turns.worded(_OF_A_TURN[answer], reviews.of_family(tx, request.id), locale, said=said)
    form = threads.get(tx, run.thread_id).form
    form = form.resumes if form and form.held else form  # Only the very next message could have confirmed.
    if form and answer != "is it meant":
        text = f"{text}\n\n{form.question}"
    output = {_ASKED: request.id} if answer == "is it meant" else None
    endings.end(tx, run, Ending("completed", Message("assistant", "reply", content=text), output, question=form))


async def settle(services: Services, run: Run) -> Run:
    """Ends the turn if its message withdraws a request. Where that is unsure, it asks."""
    if isinstance(run.context.form, HeldForPerson) and not run.has_ended:
        return await services.db.write(_settle_while_held, run)
    if not run.may_answer_question or not (run.notes.get("pending") or run.notes.get("handover")):
        return run
    requests = await services.db.read(_requests, run)
    return await services.db.write(_settle, run) if requests else run


def _settle_while_held(tx: Tx, run: Run) -> Run:
    """A person is answering, so only words that leave no doubt count, and nothing is asked."""
    threads.lock(tx, run.thread_id)
    meant = [each for each in _requests(tx, run) if _reading(tx, text_of(run.input), each) in ("named", "any")]
    if len(meant) == 1 and not runs.get(tx, run.id).has_ended:
        _answer(tx, run, "withdrawn", meant[0])
    endings.end(tx, run, Ending("completed"))
    return runs.get(tx, run.id)


def _settle(tx: Tx, seen: Run) -> Run:
    threads.lock(tx, seen.thread_id)
    run = runs.get(tx, seen.id)
    requests = _requests(tx, run)
    if requests and run.may_answer_question:
        (before,) = runs.newest_of_thread(tx, run.thread_id, run.number, 1)
        if found := _as_answer(tx, run, before, requests) or _as_request(tx, run, before, requests):
            _answer(tx, run, *found)
    return runs.get(tx, run.id)


def _as_answer(tx: Tx, run: Run, before: Run, requests: list[Run]) -> tuple[Answer, Run] | None:
    """If the turn `before` asked whether a withdrawal was meant."""
    asked = before.result.output.get(_ASKED) if isinstance(before.result.output, dict) else None
    request = next((request for request in requests if request.id == asked), None)
    was_read = run.created_at > (before.progress.ended_at or 0) and dialogue.follows_directly(tx, before, run)
    if request is None or not was_read:
        return None
    text = text_of(run.input)
    agreement = read_agreement(text, "Cancel it?")
    if agreement.verdict != "unclear" and not agreement.rest:
        return "withdrawn" if agreement.verdict == "yes" else "kept", request
    return ("withdrawn", request) if _reading(tx, text, request) == "named" else None


def _as_request(tx: Tx, run: Run, before: Run, requests: list[Run]) -> tuple[Answer, Run] | None:
    readings = [(request, _reading(tx, text_of(run.input), request)) for request in requests]

    def those(*kinds: Withdrawal) -> list[Run]:
        return [request for request, reading in readings if reading in kinds]

    form = threads.get(tx, run.thread_id).form
    if form and form.until > run.created_at:  # The words may be about the open question.
        possible = those("named", "any", "unsure")
        return ("is it meant", possible[-1]) if possible else None
    # "Cancel that" means a request only straight after it, and only if nothing else was asked for with it.
    recent = [request for request in requests if request.created_at >= before.created_at]
    meant = those("named") or those("any") or (recent if all(each in those("bare") for each in recent) else [])
    if len(meant) == 1:
        return "withdrawn", meant[0]
    possible = meant or those("bare", "unsure") or [request for request in those("hinted") if request in recent]
    return ("is it meant", possible[-1]) if possible else None


async def withdraw_tool(ctx: StepContext, role: str | None, spec: ToolSpec, arguments: Json) -> ToolResult:
    def find(tx: Tx) -> list[Run]:
        return [turn for turn in _withdrawable(tx, ctx.run) if turn.number == arguments["turn"]]

    def withdraw(tx: Tx) -> None:
        for turn in find(tx):
            _withdraw(tx, turn)

    if not await ctx.services.db.read(find):
        return failure("not_pending", f"Turn {arguments['turn']} has no request that can still be withdrawn.")
    ctx.also.append(withdraw)
    return success("The request is withdrawn.")
