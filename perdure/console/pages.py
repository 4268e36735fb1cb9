"""The pages. Each reads from the API, and its forms post to the API."""

import asyncio
import re
import secrets
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from perdure.api.wire import services_of
from perdure.console.diff import differences
from perdure.console.forms import correction_fields, fields_for
from perdure.console.visit import Refused, Visit, page_router
from perdure.spec.builtins import NEW_SKILL, PROPOSAL_FLOWS, PROPOSALS
from perdure.spec.errors import NotFound
from perdure.spec.values import Json

routes = page_router()

PAGE = 50
_FILE_ID = re.compile(r"[0-9a-f]{27}|[0-9a-f]{32}")


async def _visit(request: Request) -> Visit:
    visit: Visit = request.state.visit
    return visit


Visitor = Annotated[Visit, Depends(_visit)]


def _part(text: str) -> str:
    return quote(text, safe="")


@routes.get("")
async def overview(visit: Visitor) -> Response:
    if not visit.may("audit"):
        first = "reviews" if visit.may("review") else "chat" if visit.may("chat") else "knowledge"
        return RedirectResponse(f"/console/{first}", 303)
    paused = [role["name"] for role in (await visit.api("roles"))["data"] if role["paused"]]
    return visit.page("overview.html", stats=await visit.api("stats", **visit.asked("window")), paused=paused)


async def _talk(visit: Visit, id: str) -> Json:
    path = f"conversations/{_part(id)}"
    conversation = await visit.api(path)
    messages = await visit.api(f"{path}/messages", newest_first=True, limit=200, **visit.asked("cursor"))
    waiting = conversation["status"] == "waiting" and visit.may("review", "audit")
    reviews = (await visit.api("reviews", status="open", conversation_id=id))["data"] if waiting else []
    last = next(iter((await visit.api(f"{path}/turns", limit=1))["data"]), None)
    plans = (await visit.api(f"runs/{last['id']}"))["plans"] if last else []
    return {
        "plans_made": plans,
        "id": id,
        "conversation": conversation,
        "messages": messages,
        "reviews": reviews,
        "last_turn": last,
    }


@routes.get("/chat")
async def new_chat() -> Response:
    return RedirectResponse(f"/console/chat/chat-{secrets.token_hex(4)}", 303)


@routes.get("/chat/{id}")
async def chat(visit: Visitor, id: str) -> Response:
    try:
        return visit.page("chat.html", **await _talk(visit, id))
    except Refused as refusal:
        if refusal.status != 404:
            raise
    return visit.page("chat.html", id=id, conversation=None, messages={"data": []}, reviews=[])


@routes.get("/conversations")
async def conversations(visit: Visitor) -> Response:
    found = await visit.api("conversations", limit=PAGE, **visit.asked("q", "status", "cursor"))
    return visit.page("conversations.html", found=found)


@routes.get("/conversations/{id}")
async def conversation(visit: Visitor, id: str) -> Response:
    talk = await _talk(visit, id)
    before = {"cursor": visit.query["before"]} if "before" in visit.query else {}
    turns = await visit.api(f"conversations/{_part(id)}/turns", limit=20, **before)
    files = (await visit.api(f"conversations/{_part(id)}/files"))["data"]
    return visit.page("conversation.html", **talk, turns=turns, files=files)


@routes.get("/runs")
async def runs(visit: Visitor) -> Response:
    return visit.page(
        "runs.html", found=await visit.api("runs", limit=PAGE, **visit.asked("flow", "status", "user", "cursor"))
    )


@routes.get("/runs/{id}")
async def run(visit: Visitor, id: str) -> Response:
    found = await visit.api(f"runs/{_part(id)}")
    staff = visit.may("review", "audit")
    timeline = await visit.api(f"runs/{_part(id)}/timeline") if staff else None
    reviews = (await visit.api("reviews", status="open", run_id=id))["data"] if staff else []
    decisions = (await visit.api("decisions", run_id=id))["data"] if staff else []
    marks = (await visit.api("corrections", run_id=id))["data"] if staff else []
    version = await services_of(visit.request).versions.get(found["version"])
    judged = [
        decision
        | {
            "fields": correction_fields(version, decision),
            "marks": [m for m in marks if m["decision_id"] == decision["id"]],
        }
        for decision in decisions
        if decision["final"] and decision["kind"] != "review" and not decision["hidden"]
    ]
    letters = (await visit.api("messages", run_id=id))["data"] if staff else []
    return visit.page("run.html", letters=letters, run=found, timeline=timeline, reviews=reviews, decisions=judged)


@routes.get("/messages")
async def messages(visit: Visitor) -> Response:
    return visit.page("messages.html", found=await visit.api("messages", limit=PAGE, **visit.asked("status", "cursor")))


@routes.get("/skills")
async def skills(visit: Visitor) -> Response:
    waiting = (await visit.api("reviews", status="open", queue=PROPOSALS))["data"]
    proposed = [review for review in waiting if review["flow"] == NEW_SKILL]
    return visit.page("skills.html", found=await visit.api("skills"), proposed=proposed)


@routes.get("/memory")
async def memory(visit: Visitor) -> Response:
    whose = visit.asked("user") or visit.asked("role")
    shown = visit.query.get("snapshot")
    found = await visit.api("memory", limit=PAGE, **whose, **visit.asked("past", "cursor"))
    diff = (await visit.api(f"snapshots/{_part(shown)}/diff"))["data"] if shown else None
    return visit.page(
        "memory.html", whose=whose, found=found, snapshots=await visit.api("snapshots", **whose), diff=diff
    )


@routes.get("/memory/{schema}/{id}")
async def record(visit: Visitor, schema: str, id: str) -> Response:
    return visit.page("record.html", found=await visit.api(f"memory/{_part(schema)}/{_part(id)}/history"))


@routes.get("/reviews")
async def reviews(visit: Visitor) -> Response:
    wanted = {"status": "open"} | visit.asked("status", "queue", "kind", "order", "cursor")
    return visit.page("reviews.html", found=await visit.api("reviews", limit=PAGE, **wanted), wanted=wanted)


async def _files_among(visit: Visit, review: Json) -> Json:
    """The values that are ids of files which the review's user may use."""
    files = services_of(visit.request).files
    found = {}
    for name, value in review["values"].items():
        if visit.caller and isinstance(value, str) and _FILE_ID.fullmatch(value):
            with suppress(NotFound):
                found[name] = await files.usable_by(visit.caller.tenant, review["user"], value)
    return found


@routes.get("/reviews/{id}")
async def review(visit: Visitor, id: str) -> Response:
    found = await visit.api(f"reviews/{_part(id)}")
    approving = found["kind"] == "approval"
    fields = fields_for(found["json_schema"], *((found["editable"], found["values"]) if approving else (None, {})))
    lessons = (
        await visit.api("corrections", proposal=found["run_id"], limit=1000) if found["flow"] in PROPOSAL_FLOWS else {}
    )
    return visit.page(
        "review.html", review=found, fields=fields, files=await _files_among(visit, found), lessons=lessons
    )


@routes.get("/knowledge")
async def knowledge(visit: Visitor) -> Response:
    listing = (
        visit.api("rag/documents", limit=PAGE, **visit.asked("prefix", "cursor")) if visit.may("knowledge") else None
    )
    found = listing and await listing
    return visit.page("knowledge.html", found=found, health=await visit.api("rag/health"))


@routes.get("/knowledge/search")
async def playground(visit: Visitor) -> Response:
    asked = visit.asked("query", "role", "user", "top_k", "min_confidence")
    return visit.page("search.html", found=await visit.api("rag/search", asked) if "query" in asked else None)


@routes.get("/knowledge/document")
async def document(visit: Visitor) -> Response:
    return visit.page("document.html", found=await visit.api("rag/chunks", limit=PAGE, **visit.asked("path", "cursor")))


@routes.get("/versions")
async def versions(visit: Visitor) -> Response:
    listed = (await visit.api("versions"))["data"]
    ids = [version["id"] for version in listed]
    new = visit.query.get("show", ids[0])
    old = visit.query.get("against") or next(iter(ids[ids.index(new) + 1 :] if new in ids else ()), None)
    diff: Any = None
    if old:
        before, after = [await visit.api(f"versions/{_part(id)}") for id in (old, new)]
        diff = await asyncio.to_thread(differences, before, after)
    return visit.page("versions.html", listed=listed, old=old, new=new, diff=diff)


@routes.get("/keys")
async def keys(visit: Visitor) -> Response:
    return visit.page("keys.html", found=await visit.api("keys", limit=PAGE, **visit.asked("cursor")))


@routes.get("/audit")
async def audit(visit: Visitor) -> Response:
    return visit.page(
        "audit.html", found=await visit.api("audit", limit=PAGE, newest_first=True, **visit.asked("cursor"))
    )


@routes.get("/{rest:path}")
async def nowhere(rest: str) -> Response:
    if not rest:
        return RedirectResponse("/console", 303)
    raise NotFound("page", rest)
