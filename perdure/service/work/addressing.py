"""What every protocol does alike: choosing a role or flow, and beginning a turn or a run of it."""

import base64
import binascii
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from msgspec import DecodeError
from pydantic import TypeAdapter

from perdure.engine import projection
from perdure.engine.projection import Audience
from perdure.engine.runs import notices
from perdure.engine.runs.lifecycle import Accepted
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, Call, requires
from perdure.service.files import MEDIA_TYPE_FORM, UNKNOWN_TYPE
from perdure.service.work import streams
from perdure.service.work.conversations import NewMessage, accept_message
from perdure.service.work.runs import NewRun, accept_run
from perdure.spec.data.events import Event
from perdure.spec.data.forms import HeldForPerson
from perdure.spec.data.replies import Citation, ErrorInfo
from perdure.spec.errors import Invalid, NotFound
from perdure.spec.nodes import AskNode
from perdure.spec.scalars import ExternalId
from perdure.spec.schemas import parse
from perdure.spec.values import Json, decode, digest, dumps
from perdure.spec.version import Version
from perdure.spec.wording import choose
from perdure.store.storage.files import File
from perdure.store.transaction import Tx
from perdure.store.work import history, runs
from perdure.store.work.runs import Run

WAITING = {
    "en": "This is waiting for a person or an event, and will go on by itself. Ask again later.",
    "zh": "此事正在等待人工处理或外部事件，之后会自动继续。请稍后再询问。",
}
_PASSED_ON = {
    "en": "Your message has been passed to the person from our team. Write again to see their answer.",
    "zh": "您的消息已转给人工客服。再次留言即可看到他们的回复。",
}
# Of what was said between two turns, a client is given this many of the newest messages.
MAX_MISSED = 20
_CANCELLED: ErrorInfo = {"code": "cancelled", "message": "It was cancelled."}
OPTIONAL_ID: TypeAdapter[str | None] = TypeAdapter(ExternalId | None)
_MESSAGE = TypeAdapter(NewMessage)
_RUN = TypeAdapter(NewRun)


@requires(Action.CONVERSE)
async def list_targets(call: AllowedCall) -> tuple[Version, dict[str, str]]:
    """The tenant's version, and the roles and flows in it that the caller may address."""
    version = await call.services.releases.stable(call.caller.tenant)
    return version, targets(version, policy.permits(call.caller, Action.ADDRESS_PRIVATE))


def targets(version: Version, is_admin: bool) -> dict[str, str]:
    """The roles and flows that may be addressed, with their descriptions. The one that answers messages is first."""
    app = version.app
    asking = {name for name, flow in app.flows.items() if any(isinstance(n, AskNode) for n in flow.nodes.values())}
    every = {name: each for name, each in (app.roles | app.flows).items() if name not in asking}
    found = {
        name: each.description or f"The {name} of {app.name}."
        for name, each in every.items()
        if is_admin or each.public
    }
    return ({app.chat_target: app.description or f"Talk to {app.name}."} if app.chat_target else {}) | found


def converses(version: Version, target: str) -> bool:
    """Whether it is talked to, as against run once on an input."""
    app = version.app
    return target == app.chat_target or (target not in app.flows and app.roles[target].input is None)


@dataclass
class Submission:
    # A role or a flow. None, or the app's own name, is what answers messages.
    target: str | None
    blocks: list[Json]
    user: str | None
    conversation: str
    key: str | None = None
    metadata: Json = field(default_factory=dict)
    # For a new conversation: what the client says was said before, as (role, text).
    history: Sequence[tuple[str, str]] = ()


def _as_input(blocks: Sequence[Json]) -> Any:
    if data := [block["data"] for block in blocks if block["type"] == "data"]:
        return {key: value for part in data for key, value in part.items()}
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    try:
        value = decode(text)
    except (DecodeError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"content": text}


@requires(Action.CONVERSE)
async def begin(call: AllowedCall, ask: Submission) -> Accepted:
    version, allowed = await list_targets(call)
    target = (
        version.app.chat_target if ask.target in (None, version.app.name) and ask.target not in allowed else ask.target
    )
    if target is None or target not in allowed:
        raise NotFound("role or flow", ask.target or "for messages")
    given: Json = {"user": ask.user, "metadata": ask.metadata}
    sameness = dumps([target, ask.blocks, ask.user])
    if not converses(version, target):
        run = parse(_RUN, given | {"flow": target, "input": _as_input(ask.blocks)})
        return await accept_run(call, run, ask.key, sameness)
    name = str(parse(OPTIONAL_ID, ask.conversation))
    message = parse(_MESSAGE, given | {"content": ask.blocks})
    other = None if target == version.app.chat_target else target
    return await accept_message(call, name, message, ask.key, other, ask.history, sameness)


@requires(Action.CONVERSE)
async def file_block(call: AllowedCall, user: str | None, name: str, media_type: str, data: bytes | str) -> Json:
    """Text is base64. The same bytes are the same file, so that a resent request is the same request."""
    try:
        data = base64.b64decode(data, validate=True) if isinstance(data, str) else data
    except (binascii.Error, ValueError):
        raise Invalid([("content", "holds a file that is not base64")]) from None
    tenant = call.caller.tenant
    services = call.services
    media_type = media_type.lower() if MEDIA_TYPE_FORM.fullmatch(media_type) else UNKNOWN_TYPE
    file = File(
        digest(services.db.secret, tenant, user, name, media_type, data),
        name[:255] or "file",
        media_type,
        len(data),
        tenant,
        user,
    )
    await services.files.add(file, data)
    kind = media_type.partition("/")[0]
    return {"type": kind if kind in ("image", "audio") else "file", "file": file.id}


def no_fetching() -> Invalid:
    return Invalid([("content", "names a file by its address, and none is ever fetched; send its bytes")])


@requires(Action.CONVERSE)
async def run_of(call: AllowedCall, accepted: Accepted) -> Run:
    return await call.db.read(runs.get, accepted.run.id)


def reply_text(run: Run) -> str:
    """What a client that shows only text is told of a run that has not failed."""
    if not run.has_ended:
        return run.notice or choose(WAITING, run.requester.locale)
    if isinstance(run.context.form, HeldForPerson) and not run.result.reply:
        return choose(_PASSED_ON, run.requester.locale)
    said = run.result.reply["content"] if run.result.reply else ""
    return str(
        said if run.conversation or run.result.output is None or run.flow_speaks_text else dumps(run.result.output)
    )


@requires(Action.CONVERSE)
async def missed_before(call: AllowedCall, run: Run) -> list[str]:
    """What a client that hears only its own turns' replies has missed: a person's words, and how waits ended."""
    if run.conversation is None or run.number == 1:
        return []
    version = await call.services.versions.get(run.version)
    roles = version.roles_within(run.flow)
    if any(version.app.roles[role].output for role in roles):  # Its client may parse the reply.
        return []
    return await call.db.read(_missed, run)


def _missed(tx: Tx, run: Run) -> list[str]:
    (before,) = runs.newest_of_thread(tx, run.thread_id, run.number, 1)
    newest = history.visible_messages(tx, run.thread_id, 0, MAX_MISSED, newest_first=True)
    since = takewhile(lambda message: (message.run_id, message.type) != (before.id, "input"), newest)
    heard = {run.id} if before.notes.get("told") else {run.id, before.id}
    missed = [
        message
        for message in since
        if message.created_at <= run.created_at
        if (message.type == "reply" and message.run_id not in heard)
        or (message.type == "notice" and "pending" not in message.metadata)
    ]
    return [str(message.content) for message in reversed(missed)]


def citations_of(run: Run) -> list[Citation]:
    return run.result.reply["citations"] if run.result.reply else []


def error_of(call: Call, run: Run) -> ErrorInfo | None:
    if run.progress.status not in ("failed", "cancelled"):
        return None
    error = projection.error(audience_for(call, run), run.result.error) if run.result.error else _CANCELLED
    standing = notices.what_stands(run)
    return error if standing in error["message"] else error | {"message": f"{error['message']} {standing}"}


def audience_for(call: Call, run: Run) -> Audience:
    """A protocol's client shows what it gets to the user that it acts for. Only an admin key is taken for staff."""
    caller = call.caller
    return Audience(run.owner is not None and not policy.permits(caller, Action.ADMINISTER), caller.level)


def follow(call: Call, accepted: Accepted) -> AsyncGenerator[Event | None]:
    return streams.until_rest(call, accepted, audience_for(call, accepted.run))
