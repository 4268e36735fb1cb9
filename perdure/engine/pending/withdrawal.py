"""The customer takes back a request that waits for a person: in plain words, or through a role's tool."""

from perdure.engine.pending import turns
from perdure.engine.runs import endings
from perdure.engine.runs.endings import Ending
from perdure.engine.steps.context import StepContext
from perdure.forms.agreement import read_agreement
from perdure.forms.withdrawal import read_withdrawal
from perdure.spec.data.messages import Message, text_of
from perdure.spec.data.results import ToolResult, failure, success
from perdure.spec.tools import ToolSpec
from perdure.spec.values import Json, preview
from perdure.spec.wording import Wording
from perdure.store import tables as t
from perdure.store.transaction import Tx
from perdure.store.work import dialogue, reviews, runs, threads
from perdure.store.work.runs import Run

_WITHDRAWN = {"en": "Your request{about} is withdrawn.", "zh": "您的请求{about}已撤回。"}
_IS_IT_MEANT = {
    "en": "Do you want to withdraw your request{about}, “{said}”?",
    "zh": "您要撤回“{said}”这个请求{about}吗？",
}
_KEPT = {"en": "All right, your request{about} stays with our team.", "zh": "好的，您的请求{about}会继续处理。"}
# In the output of a turn that asked whether a withdrawal was meant: the turn in question.
_ASKED = "asked_to_withdraw"


def _withdrawable(tx: Tx, run: Run) -> list[Run]:
    """Not one whose effect is being checked, since that may have happened."""
    waiting = [turn for turn in turns.others(tx, run) if not turn.halted]
    return [turn for turn in waiting if all(review.kind == "approval" for review in turns.open_reviews(tx, turn))]


def _withdraw(tx: Tx, turn: Run) -> None:
    # The turn that withdraws it says so.
    tx.update(t.runs, turn.id, notes=turn.notes | {"told": None})
    endings.request_cancel(tx, turn)


def _opening_words(turn: Run) -> str:
    return str(turn.answer.input["content"]) if turn.answer else text_of(turn.input)


def _subject(tx: Tx, turn: Run) -> str:
    tools = (review.tool or "" for review in reviews.of_family(tx, turn.id))
    return " ".join([*tools, _opening_words(turn)])


def _answer(tx: Tx, run: Run, wording: Wording, turn: Run, output: Json | None = None) -> None:
    said = preview(_opening_words(turn), 80)
    text = turns.worded(wording, reviews.of_family(tx, turn.id), run.requester.locale, said=said)
    endings.end(tx, run, Ending("completed", Message("assistant", "reply", content=text), output))


def settle(tx: Tx, seen: Run) -> Run:
    """Ends the turn if all that its message does is withdraw a request. Where that is unsure, it asks."""
    threads.lock(tx, seen.thread_id)
    run = runs.get(tx, seen.id)
    waiting = _withdrawable(tx, run)
    if waiting and run.may_answer_question and not _take_answer(tx, run, waiting):
        _take_request(tx, run, waiting)
    return runs.get(tx, run.id)


def _take_answer(tx: Tx, run: Run, waiting: list[Run]) -> bool:
    (before,) = runs.newest_of_thread(tx, run.thread_id, run.number, 1)
    asked = before.result.output.get(_ASKED) if isinstance(before.result.output, dict) else None
    turn = next((turn for turn in waiting if turn.id == asked), None)
    was_read = run.created_at > (before.progress.ended_at or 0) and dialogue.follows_directly(tx, before, run)
    if turn is None or not was_read:
        return False
    text = text_of(run.input)
    agreement = read_agreement(text, "Cancel it?")
    if agreement.verdict == "unclear" or agreement.rest:
        return False
    if agreement.verdict == "yes":
        _withdraw(tx, turn)
    _answer(tx, run, _WITHDRAWN if agreement.verdict == "yes" else _KEPT, turn)
    return True


def _take_request(tx: Tx, run: Run, waiting: list[Run]) -> None:
    readings = [(turn, read_withdrawal(text_of(run.input), _subject(tx, turn))) for turn in waiting]
    named = [turn for turn, reading in readings if reading == "named"]
    # "Cancel that" means the request only straight after it.
    latest = [turn for turn, reading in readings if reading == "bare" and turn.number == run.number - 1]
    possible = [turn for turn, reading in readings if reading]
    if len(meant := named or latest) == 1:
        _withdraw(tx, meant[0])
        _answer(tx, run, _WITHDRAWN, meant[0])
    elif possible:
        _answer(tx, run, _IS_IT_MEANT, possible[-1], {_ASKED: possible[-1].id})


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
