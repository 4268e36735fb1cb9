"""Building a request's messages from the transcript, fitted to the model's window."""

import base64
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice

from perdure.spec.app import Model
from perdure.spec.data.messages import INTERNAL, Message
from perdure.spec.errors import Fault
from perdure.spec.memory import Window
from perdure.spec.values import Json, decode, digest, dumps, encode

# There is no tokenizer that all servers share. Three bytes a token is right for Chinese and cautious for English.
BYTES_PER_TOKEN = 3
MESSAGE_BYTES = 16
MEDIA_BYTES = 1500 * BYTES_PER_TOKEN
MAX_RESULT_BYTES = 48_000
MIN_PART_BYTES = 240
# A summary is asked for before any turn has to be left out.
CROWDED = 0.8
_AUDIO_FORMATS = {"audio/mpeg": "mp3", "audio/x-wav": "wav", "audio/wave": "wav"}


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
    # Set by `fit` if the earlier turns fill most of their room, to the bytes that there is room for.
    crowded: int | None = None

    def cue(self) -> list[str | int]:
        """Which answer this asks for, in terms that outlast an edit of the app: role, round, and what was said."""
        rounds = sum(message.role == "assistant" for message in self.current)
        return [self.role, rounds, digest([message.content for message in self.current if message.type == "input"])]


def tokens_in(size: int) -> int:
    return max(1, -(-size // BYTES_PER_TOKEN))


def window_bytes(model: Model) -> int:
    reserved = model.max_tokens or model.max_completion_tokens or min(4096, model.context_window // 5)
    return (model.context_window - reserved) * BYTES_PER_TOKEN


def _length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def cut(text: str, limit: int) -> str:
    if _length(text) <= limit:
        return text
    kept = text.encode()[: limit - 100].decode(errors="ignore")
    return f"{kept}\n[Cut: only the first {len(kept):,} of {len(text):,} characters are shown.]"


def cut_result(result: str, limit: int = MAX_RESULT_BYTES) -> str:
    """A tool's result within `limit`, still as JSON, and saying so if it was cut."""
    if _length(result) <= limit:
        return result
    whole = decode(result)
    data = whole.get("data", whole.get("error"))
    text = data if isinstance(data, str) else dumps(data)
    total = whole.get("truncated", {}).get("total_characters", len(text))
    text = text[:limit]
    while True:
        note = {"message": "The result was cut; this is only its beginning.", "total_characters": total}
        shorter = dumps({"status": whole["status"], "truncated": note, "data": text})
        if _length(shorter) <= limit or not text:
            return shorter
        text = text[: min(len(text) - 1, len(text) * limit // _length(shorter))]


def _text(message: Message) -> str:
    if isinstance(message.content, str):
        return message.content + ("\n[This answer was cut short.]" if message.partial else "")
    return "\n".join(map(_block_text, message.content))


def _block_text(block: Json) -> str:
    if block["type"] == "text":
        return str(block["text"])
    if block["type"] == "data":
        return dumps(block["data"])
    return f"[Attached {block['type']}: {dumps({key: block[key] for key in ('file', 'name', 'media_type')})}]"


def _media(message: Message, accepts: Sequence[str]) -> list[Json]:
    blocks = [] if isinstance(message.content, str) else message.content
    return [block for block in blocks if block["type"] in ("image", "audio") and block["type"] in accepts]


def _overhead(message: Message, accepts: Sequence[str]) -> int:
    if message.tool_calls:
        return MESSAGE_BYTES + len(encode([message.tool_calls, message.thinking, message.extra]))
    return MESSAGE_BYTES + MEDIA_BYTES * len(_media(message, accepts))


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


def _earlier_turns(prompt: Prompt) -> Iterator[list[Message]]:
    """Newest first. A role sees its own tool calls only, since another's may be above its level."""
    for _, turn in groupby(reversed(prompt.earlier), key=lambda message: message.run_id):
        messages = [m for m in turn if m.type not in INTERNAL and (not m.tool_calls or m.sender == prompt.role)]
        if messages and messages[-1].type == "input":
            yield _exchanges(messages[::-1])


def fit(prompt: Prompt, model: Model, accepts: Sequence[str]) -> tuple[str, list[tuple[Message, str]], int]:
    """The system text, the other messages with their texts, and the size of it all.

    Whole earlier turns go first, oldest first. Only then are the largest parts of this turn cut.
    """
    current = _exchanges(prompt.current)
    texts = [_text(message) for message in current]
    size = _length(prompt.instructions) + len(encode(prompt.tools)) + sum(_overhead(m, accepts) for m in current)
    cap = _share([_length(text) for text in (prompt.context, *texts)], window_bytes(model) - size)
    if cap < MIN_PART_BYTES:
        cause = f"The instructions, tools and calls of role {prompt.role} fill its window"
        raise Fault("prompt_too_long", f"{cause} of {model.context_window} tokens. Raise context_window.")
    context = cut(prompt.context, cap)
    kept = [(m, (cut_result if m.role == "tool" else cut)(text, cap)) for m, text in zip(current, texts, strict=True)]
    size += _length(context) + sum(_length(text) for _, text in kept)
    turns = [kept]
    own = size
    window = prompt.window
    room = min(window_bytes(model), size + window.tokens * BYTES_PER_TOKEN) if window.tokens else window_bytes(model)
    for turn in islice(_earlier_turns(prompt), window.turns):
        # A turn whose tool results do not fit may still fit as question and answer.
        for messages in (turn, [m for m in turn if m.type in ("input", "reply", "notice")]):
            pairs = [(message, _text(message)) for message in messages]
            needed = sum(_overhead(message, accepts) + _length(text) for message, text in pairs)
            if size + needed <= room:
                break
        else:
            prompt.crowded = room - own
            break
        size += needed
        turns.append(pairs)
    if len(turns) > 1 and (size - own > CROWDED * (room - own) or len(turns) - 1 == window.turns):
        prompt.crowded = room - own
    system = "\n\n".join(filter(None, (prompt.instructions, context)))
    return system, [pair for turn in reversed(turns) for pair in turn], size


async def build(
    prompt: Prompt, model: Model, name: str, accepts: Sequence[str], read_file: Callable[[str], Awaitable[bytes]]
) -> tuple[list[Json], int]:
    """The messages as the server takes them, and an estimate of their tokens."""
    system, pairs, size = fit(prompt, model, accepts)
    wire: list[Json] = [{"role": "system", "content": system}] if system else []
    used_ids: set[str] = set()
    ids: list[str] = []
    for message, text in pairs:
        if message.tool_calls:
            ids = [_unique(call.id, used_ids) for call in message.tool_calls]
            wire.append(_calling(message, text, ids, own=message.model == name))
        elif message.role == "tool":
            wire.append({"role": "tool", "tool_call_id": ids[message.call], "content": text})
        elif media := _media(message, accepts):
            parts = [_media_part(block, await read_file(block["file"])) for block in media]
            wire.append({"role": message.role, "content": [{"type": "text", "text": text}, *parts]})
        elif message.role == "assistant" and wire[-1]["role"] == "assistant":
            wire[-1]["content"] += f"\n\n{text}"  # Some chat templates refuse two in a row.
        else:
            wire.append({"role": message.role, "content": text})
    return wire, tokens_in(size)


def _unique(call_id: str, used: set[str]) -> str:
    while not call_id or call_id in used:
        call_id = digest(call_id, len(used))[:9]  # Nine letters and digits suit even the strictest servers.
    used.add(call_id)
    return call_id


def _calling(message: Message, text: str, ids: list[str], own: bool) -> Json:
    """Reasoning and signatures go back only to the model that made them."""
    calls = [
        {"id": id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        | (call.extra if own else {})
        for id, call in zip(ids, message.tool_calls, strict=True)
    ]
    content = f"<think>{message.thinking}</think>{text}" if own and message.thinking else text
    return {"role": "assistant", "content": content or None, "tool_calls": calls} | (message.extra if own else {})


def _media_part(block: Json, data: bytes) -> Json:
    encoded = base64.b64encode(data).decode()
    media_type = block["media_type"]
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{encoded}"}}
    audio_format = _AUDIO_FORMATS.get(media_type, media_type.partition("/")[2])
    return {"type": "input_audio", "input_audio": {"data": encoded, "format": audio_format}}
