"""What a role is shown of turns whose messages are not in one piece."""

from collections.abc import Collection, Sequence

from msgspec import structs

from perdure.llm.prompt import cut, words_of
from perdure.spec.data.messages import Message, result_message
from perdure.spec.data.results import failure
from perdure.spec.values import Json, decode, dumps

MAX_SAID_SINCE = 10
MAX_BYTES_EACH = 1000
_NOT_YET = failure(
    "awaiting_review", "This call is waiting for a person. The user will be told how it ends.", "pending"
)


def in_whole_turns(messages: Sequence[Message], pending: Collection[str]) -> list[Message]:
    """Earlier turns, as a model server takes them: each call straight before its result.

    What a turn did after its wait goes with the turn that it followed, as a notice does.
    """
    results = {(m.run_id, m.node, m.round, m.call): m for m in messages if m.type == "tool_result"}
    arranged: list[Message] = []
    turn = ""
    for message in messages:
        turn = message.run_id if message.type == "input" else turn
        if message.type == "tool_result":
            continue
        exchange = [message]
        for call in range(len(message.tool_calls)):
            if result := results.get((message.run_id, message.node, message.round, call)):
                exchange.append(result)
            elif message.run_id in pending:
                exchange.append(
                    structs.replace(result_message(message, call, _NOT_YET), run_id=message.run_id, seq=message.seq)
                )
        arranged += exchange if turn in ("", message.run_id) else (_moved(each, turn) for each in exchange)
    return arranged


def _moved(message: Message, turn: str) -> Message:
    """Its node is renamed, so that its calls are not taken for that turn's own."""
    return structs.replace(message, run_id=turn, node=f"{message.run_id} {message.node}")


def with_said_since(current: Sequence[Message], later: Sequence[Message]) -> tuple[list[Message], list[Json]]:
    """Notes what was said during a wait in the result that ended it. Also returns what was said before the node began.

    A prompt then still changes only at its end, as providers need who bind a model's reasoning to all before it.
    """
    noted = list(current)
    began = next((message.seq for message in current if message.type != "input"), float("inf"))
    unplaced = [message for message in later if message.seq > began]
    for at, message in enumerate(current):
        if message.type == "tool_result" and (said := _spoken([m for m in unplaced if m.seq < message.seq])):
            result = decode(str(message.content)) | {"said_while_this_waited": said}
            noted[at] = structs.replace(message, content=dumps(result))
            unplaced = [m for m in unplaced if m.seq > message.seq]
    return noted, _spoken([message for message in later if message.seq < began])


def _spoken(messages: Sequence[Message]) -> list[Json]:
    # What a guard or a filter stopped must not reach a model this way either.
    stopped = {message.run_id for message in messages if message.type == "declined"}
    said = [m for m in messages if m.type in ("input", "reply") and m.run_id not in stopped]
    return [{message.role: cut(words_of(message), MAX_BYTES_EACH)} for message in said[-MAX_SAID_SINCE:]]
