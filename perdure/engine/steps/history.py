"""The earlier messages in whose light a step reads the turn's message."""

from perdure.engine.steps.context import StepContext
from perdure.rag.search.history import MAX_MESSAGES, History, Utterance, recent
from perdure.spec.data.messages import text_of
from perdure.store.work import dialogue


async def history_for(ctx: StepContext, text: str) -> History:
    """Empty unless `text` holds the turn's message: what the app itself words does not lean on the conversation."""
    run = ctx.run
    # In a turn that answers a form, the flow's message is an older one, and the latest are the form's own.
    if run.conversation is None or run.answer:
        return ()
    message = text_of(run.input).strip()
    if not message or message not in text:
        return ()
    earlier = await ctx.services.db.read(dialogue.before, run, MAX_MESSAGES)
    return recent([Utterance("user" if m.type == "input" else "assistant", text_of(m.content)) for m in earlier])
