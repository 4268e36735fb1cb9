"""Reading the message that follows a confirmation's question."""

from typing import Literal

from msgspec import structs

from perdure.engine.runs import endings, forms, lifecycle
from perdure.engine.runs.endings import Ending
from perdure.engine.steps.context import RunContext
from perdure.forms.agreement import Agreement, read_agreement
from perdure.runtime.services import Services
from perdure.spec.data.forms import FormAnswer, OpenQuestion, SideQuestion
from perdure.spec.data.messages import Content, Message, pressed_button, text_of
from perdure.spec.nodes import RoleNode
from perdure.spec.values import digest
from perdure.spec.wording import choose
from perdure.store import backups, tables
from perdure.store.access import audit
from perdure.store.transaction import Tx
from perdure.store.work import dialogue, runs, threads
from perdure.store.work.runs import Run
from perdure.store.work.threads import Thread

_CLOSED = {
    "en": "That question is no longer open, so this answer changed nothing.",
    "zh": "该问题已失效，此次答复未产生任何操作。",
}


def is_concerned(thread: Thread, run: Run) -> bool:
    return run.may_answer_question and bool(pressed_button(run.input) or (thread.form and thread.form.held))


async def settle(services: Services, thread: Thread, run: Run) -> Run:
    """Closes the question, whatever the message says. A message that is no plain answer then begins the flow afresh."""
    question = thread.form if thread.form and thread.form.held else None
    asker = await services.db.read(runs.find, question.run) if question else None
    asking = RunContext(services, asker, await services.versions.get(asker.version)) if asker else None

    def write(tx: Tx) -> Run:
        threads.lock(tx, thread.id)
        now = runs.get(tx, run.id)
        is_open = question is not None and threads.get(tx, thread.id).form == question
        if now.context.form or now.halted:
            return now
        if is_open:
            tx.update(tables.threads, thread.id, form=question and question.resumes)
        if question and asking and is_open and _may_answer(tx, now, asking, question):
            _take(tx, thread, now, asking, question)
        elif pressed_button(now.input) and not text_of(now.input):
            reply = Message("assistant", "reply", content=choose(_CLOSED, now.requester.locale))
            endings.end(tx, now, Ending("completed", reply))
        if question and question.resumes and is_open and runs.get(tx, run.id).may_answer_question:
            tx.update(tables.runs, run.id, form=SideQuestion(question.resumes))
        return runs.get(tx, run.id)

    return await services.db.write(write)


def _may_answer(tx: Tx, run: Run, asking: RunContext, question: OpenQuestion) -> bool:
    asker = asking.run
    assert question.held is not None
    button = pressed_button(run.input)
    return (
        run.thread_id == asker.thread_id
        # After a notice or another turn's outcome, "ok" may be about that. The button says what it means.
        and (button is not None or dialogue.follows_directly(tx, asker, run))
        and run.created_at < question.until
        # A backup cannot know whether its question was answered after it was taken.
        and backups.restored_at(tx) < (asker.progress.ended_at or 0)
        and (button is None or button["id"] == question.held.id)
        and forms.may_answer(tx, run, asker, asking.version)
    )


def _agreement(content: Content, question: str) -> Agreement:
    """Words beside the button must not take it back. A file or data beside words may change what they mean."""
    text = text_of(content)
    if button := pressed_button(content):
        pressed: Literal["yes", "no"] = "yes" if button["agree"] else "no"
        if not text or pressed == "no":
            return Agreement(pressed, text)
        return read_agreement(f"yes, {text}", question)
    return read_agreement(text, question) if isinstance(content, str) else Agreement("unclear", text)


def _take(tx: Tx, thread: Thread, run: Run, asking: RunContext, question: OpenQuestion) -> None:
    agreement = _agreement(run.input, question.question)
    flow = asking.flow
    held = question.held
    assert held is not None
    answer = FormAnswer(question.node, asking.input, {}, {}, dropped=False, resumes=question.resumes)
    if agreement.verdict == "yes":
        answer.confirmed = held
        facts = {"run_id": run.id, "tool": held.tool, "values_digest": digest(held.id, held.arguments)}
        audit.note(tx, run.tenant, "call.confirmed", None, **facts)
        is_heard = any(isinstance(flow.nodes[n], RoleNode) for n in (question.node, *flow.reachable([question.node])))
        if agreement.rest and not is_heard:
            _queue_rest(tx, thread, run, agreement.rest)
    elif agreement.verdict == "no" and held.role is None and not agreement.rest:
        answer.dropped = True
    else:
        return
    forms.carry_over(tx, run, asking.run, answer)


def _queue_rest(tx: Tx, thread: Thread, run: Run, rest: str) -> None:
    """No role will read what else the message said, so that becomes a turn of its own."""
    requester = structs.replace(run.requester)
    follow_up = Run.new(digest(run.id, "rest"), thread, run.flow, run.version, requester, rest, run.metadata)
    lifecycle.accept(tx, thread, follow_up)
