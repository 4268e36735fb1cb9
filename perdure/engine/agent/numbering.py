"""Giving a transcript's passages the numbers that they had when a model first saw them."""

from collections.abc import Sequence

from msgspec import structs

from perdure.llm.citations import Sources
from perdure.spec.data.messages import Message, ToolCall
from perdure.spec.tools import SEARCH_KNOWLEDGE
from perdure.spec.values import decode, dumps


def searches(calls: Sequence[ToolCall]) -> bool:
    return any(call.name == SEARCH_KNOWLEDGE.name for call in calls)


def reserve_numbers(messages: Sequence[Message], sources: Sources) -> None:
    """Keeps free every number that the last search may have given out, whoever made it."""
    searching = [message for message in messages if searches(message.tool_calls)]
    if searching:
        last = searching[-1]
        results = [m for m in messages if (m.run_id, m.node, m.round) == (last.run_id, last.node, last.round)]
        scratch = Sources()
        number_results(results, scratch)
        sources.reserve(scratch.snapshot())


def number_results(messages: Sequence[Message], sources: Sources) -> list[Message]:
    """The messages with each search result as a model reads it. `sources` learns those, and the replies' citations."""
    found = {(m.run_id, m.node, m.round, m.call): at for at, m in enumerate(messages) if m.role == "tool"}
    numbered = list(messages)
    for message in messages:
        if message.citations:
            sources.recall(message.citations, str(message.content))
        if not searches(message.tool_calls):
            continue
        # A call of the first stored format has no numbers of its own.
        numbers = dict(message.sources) or sources.snapshot()
        sources.reserve(numbers)
        for position, call in enumerate(message.tool_calls):
            at = found.get((message.run_id, message.node, message.round, position))
            if at is not None and call.name == SEARCH_KNOWLEDGE.name:
                result = sources.numbered(decode(str(messages[at].content)), numbers)
                numbered[at] = structs.replace(messages[at], content=dumps(result))
    return numbered
