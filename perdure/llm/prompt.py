"""What a model is told, and fitting that to its window.

Providers bill the part of a prompt that repeats an earlier one's beginning at about a tenth. So a prompt changes only
at its end: tools, instructions and summary, then the earlier turns as they were, and last of all this turn's data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from msgspec import structs

from perdure.spec.app import Model
from perdure.spec.data.messages import GUARDED, INTERNAL, Message
from perdure.spec.errors import Fault
from perdure.spec.memory import Window
from perdure.spec.values import Json, decode, digest, dumps, encode

# There is no tokenizer that all servers share. Three bytes a token is right for Chinese and cautious for English.
BYTES_PER_TOKEN = 3
MESSAGE_BYTES = 16
# What frames the summary, the date or the turn's data.
FRAME_BYTES = 120
MEDIA_BYTES = 1500 * BYTES_PER_TOKEN
MAX_RESULT_BYTES = 48_000
MIN_PART_BYTES = 240
# A summary is asked for before any turn has to be left out.
CROWDED = 0.8
# With fewer turns than this in view, each is worth more than the cache.
MIN_TURNS_TO_STEP = 4


@dataclass
class Prompt:
    role: str
    instructions: str
    # Values for this turn, such as passages. They may be cut, which the instructions never are.
    context: str
    earlier: Sequence[Message]
    current: Sequence[Message]
    tools: list[Json] = field(default_factory=list)
    window: Window = field(default_factory=Window)
    # Of the turns before `earlier`.
    summary: str = ""
    # The JSON Schema that the answer must fit.
    schema: Json | None = None
    # Set by `fit` if the earlier turns fill most of their room, to the bytes that there is room for.
    crowded: int | None = None

    def cue(self) -> list[str | int]:
        """Which answer this asks for, in terms that outlast an edit of the app: role, round, and what was said."""
        rounds = sum(message.role == "assistant" for message in self.current)
        return [self.role, rounds, digest([message.content for message in self.current if message.type == "input"])]


# A message, and its text as the model is to read it.
Entry = tuple[Message, str]


@dataclass
class Fitted:
    instructions: str
    summary: str
    earlier: list[Entry]
    current: list[Entry]
    context: str
    # In bytes, with an allowance for media.
    size: int


def tokens_in(size: int, bytes_per_token: float = BYTES_PER_TOKEN) -> int:
    return max(1, int(-(-size // bytes_per_token)))


def window_bytes(model: Model, window: int | None = None, bytes_per_token: float = BYTES_PER_TOKEN) -> int:
    """The room for a prompt. `window` is what the server says that it takes."""
    window = min(model.context_window, window or model.context_window)
    return int((window - (model.output_limit or min(4096, window // 5))) * bytes_per_token)


def length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def cut(text: str, limit: int) -> str:
    if length(text) <= limit:
        return text
    kept = text.encode()[: limit - 100].decode(errors="ignore")
    return f"{kept}\n[Cut: only the first {len(kept):,} of {len(text):,} characters are shown.]"


def cut_result(result: str, limit: int = MAX_RESULT_BYTES) -> str:
    """A tool's result within `limit`, still as JSON, and saying so if it was cut."""
    if length(result) <= limit:
        return result
    whole = decode(result)
    data = whole.get("data", whole.get("error"))
    text = data if isinstance(data, str) else dumps(data)
    total = whole.get("truncated", {}).get("total_characters", len(text))
    text = text[:limit]
    while True:
        note = {"message": "The result was cut; this is only its beginning.", "total_characters": total}
        shorter = dumps({"status": whole["status"], "truncated": note, "data": text})
        if length(shorter) <= limit or not text:
            return shorter
        text = text[: min(len(text) - 1, len(text) * limit // length(shorter))]


def words_of(message: Message) -> str:
    """What it says itself, without the text of its attachments."""
    if isinstance(message.content, str):
        return message.content + ("\n[This answer was cut short.]" if message.partial else "")
    return "\n".join(map(_block_text, message.content))


def _text(message: Message) -> str:
    return "\n\n".join((words_of(message), *message.documents))


def _block_text(block: Json) -> str:
    if block["type"] == "text":
        return str(block["text"])
    if block["type"] == "data":
        return dumps(block["data"])
    if block["type"] == "confirmation":
        return f"[The user pressed {'Yes' if block['agree'] else 'No'}.]"
    return f"[Attached {block['type']}: {dumps({key: block[key] for key in ('file', 'name', 'media_type')})}]"


def media_in(message: Message, accepts: Sequence[str] = ("image", "audio")) -> list[Json]:
    """A picture counts also where it was attached as a plain file."""
    blocks = message.pictures if isinstance(message.content, str) else message.content
    kinds = ((block, block.get("media_type", "").partition("/")[0]) for block in blocks)
    return [block for block, kind in kinds if kind in accepts and kind in ("image", block["type"])]


def _overhead(message: Message, accepts: Sequence[str]) -> int:
    if message.tool_calls or message.extra:
        return MESSAGE_BYTES + len(encode([message.tool_calls, message.thinking, message.extra]))
    return MESSAGE_BYTES + MEDIA_BYTES * len(media_in(message, accepts))


def _share(sizes: list[int], room: int) -> int:
    """The largest cap on every size under which they all fit in `room`."""
    for position, size in enumerate(sorted(sizes)):
        if size > (cap := room // (len(sizes) - position)):
            return cap
        room -= size
    return max(*sizes, MIN_PART_BYTES)


def _exchanges(messages: Sequence[Message]) -> list[Message]:
    """Puts each result right after its call, in the order of the calls, however they were written."""
    results = {(m.node, m.round, m.call): m for m in messages if m.type == "tool_result"}
    ordered = []
    for message in messages:
        answers = [results.get((message.node, message.round, call)) for call in range(len(message.tool_calls))]
        if message.type != "tool_result" and all(answers):
            ordered += [message, *filter(None, answers)]
    return ordered


def was_declined(turn: Sequence[Message]) -> bool:
    """What a filter stopped once, it would stop in every later turn. One that called a tool must stay known."""
    roles = {message.sender for message in turn if message.type == "declined"}
    is_guarded = any(m.type == "declined" and m.content == GUARDED for m in turn)
    was_retried = not is_guarded and any(m.type == "reply" and m.sender in roles for m in turn)
    return bool(roles) and not was_retried and not any(m.tool_calls for m in turn)


def _earlier_turns(prompt: Prompt) -> Iterator[list[Message]]:
    """Newest first. A role sees its own tool calls only, since another's may be above its level."""
    for _, group in groupby(reversed(prompt.earlier), key=lambda message: message.run_id):
        turn = list(group)[::-1]
        if was_declined(turn):
            continue
        reasoning = next((m for m in reversed(turn) if m.type == "reasoning" and m.sender == prompt.role), None)
        messages = [
            structs.replace(m, model=reasoning.model, extra=reasoning.extra)
            if reasoning and m.type == "reply" and m.sender == prompt.role
            else m
            for m in turn
            if m.type not in INTERNAL and (not m.tool_calls or m.sender == prompt.role)
        ]
        if messages and messages[0].type == "input":
            yield _exchanges(messages)


def _size(entries: Sequence[Entry], accepts: Sequence[str]) -> int:
    return sum(_overhead(message, accepts) + length(text) for message, text in entries)


def fit(prompt: Prompt, room: int, accepts: Sequence[str], bytes_per_token: float = BYTES_PER_TOKEN) -> Fitted:
    """Whole earlier turns go first, oldest first. Only then are the largest parts of this turn cut."""
    current = _exchanges(prompt.current)
    texts = [_text(message) for message in current]
    size = length(prompt.instructions) + len(encode(prompt.tools)) + sum(_overhead(m, accepts) for m in current)
    size += FRAME_BYTES * (bool(prompt.context) + bool(prompt.summary) + any(message.day for message in current))
    cap = _share([length(text) for text in (prompt.context, prompt.summary, *texts)], room - size)
    if cap < MIN_PART_BYTES:
        cause = f"The instructions, tools and calls of role {prompt.role} fill the model's window"
        raise Fault(
            "prompt_too_long", f"{cause}. Raise context_window and the server's own limit, or use a larger model."
        )
    context = cut(prompt.context, cap)
    summary = cut(prompt.summary, cap)
    kept = [(m, (cut_result if m.role == "tool" else cut)(text, cap)) for m, text in zip(current, texts, strict=True)]
    size += length(context) + length(summary) + sum(length(text) for _, text in kept)
    room -= size
    if prompt.window.tokens:
        room = min(room, int(prompt.window.tokens * bytes_per_token))
    earlier = [entry for turn in reversed(_turns_within(prompt, room, accepts)) for entry in turn]
    return Fitted(prompt.instructions, summary, earlier, kept, context, size + _size(earlier, accepts))


def _turns_within(prompt: Prompt, room: int, accepts: Sequence[str]) -> list[list[Entry]]:
    """The earlier turns to show, newest first."""
    window = prompt.window
    turns: list[list[Entry]] = []
    used = 0
    is_trimmed = False
    for turn in _earlier_turns(prompt):
        entries = [(message, _text(message)) for message in turn]
        needed = _size(entries, accepts)
        # A large turn whose tool results do not fit may still fit as question and answer.
        if used + needed > room and (needed > room // 2 or window.summary):
            entries = [(m, text) for m, text in entries if m.type in ("input", "reply", "notice")]
            needed = _size(entries, accepts)
        if used + needed > room or len(turns) == window.turns:
            is_trimmed = True
            break
        used += needed
        turns.append(entries)
    if is_trimmed or (turns and (used > CROWDED * room or len(turns) == window.turns)):
        prompt.crowded = room
    # Where a summary is on its way, that takes the large step, and loses less.
    return _stepped(turns) if is_trimmed and not window.summary else turns


def _stepped(turns: list[list[Entry]]) -> list[list[Entry]]:
    """Drops up to half of the turns, so that the next several prompts can begin with the same one.

    It begins with the turn that holds the roundest message number in binary. Every worker picks the same, with nothing
    stored, and goes on picking it while the window slides.
    """
    if len(turns) < MIN_TURNS_TO_STEP:
        return turns
    firsts = [turn[0][0].seq for turn in turns]

    def roundness(at: int) -> int:
        return ((firsts[at] - 1) ^ (firsts[at - 1] - 1)).bit_length()

    return turns[: max(range((len(turns) - 1) // 2, len(turns)), key=roundness) + 1]
