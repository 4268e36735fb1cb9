"""The pages. Each reads through the use cases, and its forms post to the HTTP API."""

import asyncio
import secrets
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import TypeAdapter

from perdure.api.parameters import PathId, Seq
from perdure.console.diff import differences
from perdure.console.forms import correction_fields, fields_for
from perdure.console.page_request import PageRequest, page_router
from perdure.service import audit, reviews, teams, versions
from perdure.service.access import keys
from perdure.service.calls import Call
from perdure.service.knowledge import documents, search
from perdure.service.learning import corrections, explanations
from perdure.service.memory import records, snapshots
from perdure.service.work import conversations, overviews, runs, timeline, workspaces
from perdure.spec.builtins import NEW_SKILL, PROPOSAL_FLOWS, PROPOSALS
from perdure.spec.data.replies import Status
from perdure.spec.data.replies.reviews import ReviewStatus
from perdure.spec.data.replies.runs import RunDetail
from perdure.spec.data.replies.teams import AgentMessageStatus
from perdure.spec.data.reviews import Kind
from perdure.spec.errors import NotFound
from perdure.spec.schemas import parse
from perdure.spec.values import normalized
from perdure.store.work.overviews import Standing

routes = page_router()
PAGE = 50
_SEARCH = TypeAdapter(search.Search)


async def _view(request: Request) -> PageRequest:
    view: PageRequest = request.state.view
    return view


View = Annotated[PageRequest, Depends(_view)]


@routes.get("")
async def overview_page(view: View) -> Response:
    if not view.may("audit"):
        first = "reviews" if view.may("review") else "chat" if view.may("chat") else "knowledge"
        return RedirectResponse(f"{view.prefix}/console/{first}", 303)
    roles = await teams.list_roles(view.call)
    stats = await overviews.get_stats(view.call, view.param("window", overviews.Window, "1h"))
    return view.page("overview.html", stats=stats, paused=[role["name"] for role in roles["data"] if role["paused"]])


async def _transcript(view: PageRequest, id: str) -> dict[str, object]:
    """What the chat and a conversation's page both show."""
    call = view.call
    conversation = await conversations.get_conversation(call, id)
    messages = await conversations.list_messages(call, id, 200, view.param("cursor", Seq, 0), newest_first=True)
    waiting = []
    if conversation["status"] == "waiting" and view.may("review", "audit"):
        waiting = (await reviews.list_reviews(call, status="open", conversation_id=id))["data"]
    turns = await overviews.list_turns(call, id, limit=1)
    last = next(iter(turns["data"]), None)
    plans = (await runs.get_run(call, last["id"]))["plans"] if last else []
    return {
        "plans_made": plans,
        "id": id,
        "conversation": conversation,
        "messages": messages,
        "reviews": waiting,
        "last_turn": last,
    }


@routes.get("/chat")
async def new_chat(view: View) -> Response:
    return RedirectResponse(f"{view.prefix}/console/chat/chat-{secrets.token_hex(4)}", 303)


@routes.get("/chat/{id}")
async def chat_page(view: View, id: PathId) -> Response:
    try:
        return view.page("chat.html", **await _transcript(view, id))
    except NotFound:
        return view.page("chat.html", id=id, conversation=None, messages={"data": []}, reviews=[])


@routes.get("/conversations")
async def conversations_page(view: View) -> Response:
    status = view.param("status", Standing | None)
    found = await overviews.list_conversations(
        view.call, view.param("q"), status, limit=PAGE, cursor=view.param("cursor")
    )
    return view.page("conversations.html", found=found)


@routes.get("/conversations/{id}")
async def conversation_page(view: View, id: PathId) -> Response:
    transcript = await _transcript(view, id)
    turns = await overviews.list_turns(view.call, id, 20, view.param("before", Seq, 0))
    files = await workspaces.list_workspace(view.call, id)
    return view.page("conversation.html", **transcript, turns=turns, files=files["data"])


@routes.get("/runs")
async def runs_page(view: View) -> Response:
    status = view.param("status", Status | None)
    found = await runs.list_runs(view.call, view.param("flow"), status, view.param("user"), PAGE, view.param("cursor"))
    return view.page("runs.html", found=found)


async def _correctable(call: Call, run: RunDetail) -> list[dict[str, object]]:
    """Each explanation that can be corrected, with its form's fields and its earlier corrections."""
    found = await explanations.list_explanations(call, run_id=run["id"])
    marks = await corrections.list_corrections(call, run_id=run["id"])
    version = await call.services.versions.get(run["version"])
    return [
        {
            **explanation,
            "fields": correction_fields(version, explanation),
            "marks": [mark for mark in marks["data"] if mark["decision_id"] == explanation["id"]],
        }
        for explanation in found["data"]
        if explanation["final"] and explanation["kind"] != "review" and not explanation["hidden"]
    ]


@routes.get("/runs/{id}")
async def run_page(view: View, id: PathId) -> Response:
    call = view.call
    run = await runs.get_run(call, id)
    if not view.may("review", "audit"):
        return view.page("run.html", run=run, timeline=None, reviews=[], explanations=[], agent_messages=[])
    return view.page(
        "run.html",
        run=run,
        timeline=await timeline.get_timeline(call, id),
        reviews=(await reviews.list_reviews(call, status="open", run_id=id))["data"],
        explanations=await _correctable(call, run),
        agent_messages=(await teams.list_agent_messages(call, run_id=id))["data"],
    )


@routes.get("/messages")
async def messages_page(view: View) -> Response:
    status = view.param("status", AgentMessageStatus | None)
    found = await teams.list_agent_messages(view.call, status, limit=PAGE, cursor=view.param("cursor"))
    return view.page("messages.html", found=found)


@routes.get("/skills")
async def skills_page(view: View) -> Response:
    waiting = await reviews.list_reviews(view.call, status="open", queue=PROPOSALS)
    proposed = [review for review in waiting["data"] if review["flow"] == NEW_SKILL]
    return view.page("skills.html", found=await teams.list_skills(view.call), proposed=proposed)


@routes.get("/memory")
async def memory_page(view: View) -> Response:
    call = view.call
    user = view.param("user")
    role = None if user else view.param("role")
    past = view.param("past", bool, False)
    found = await records.list_memory(call, user, role, past, PAGE, view.param("cursor", Seq, 0))
    compared = view.param("snapshot")
    diff = (await snapshots.compare_snapshot(call, compared))["data"] if compared else None
    taken = await snapshots.list_snapshots(call, user, role)
    whose = view.asked("user") or view.asked("role")
    return view.page("memory.html", whose=whose, found=found, snapshots=taken, diff=diff)


@routes.get("/memory/{schema}/{id}")
async def record_page(view: View, schema: PathId, id: PathId) -> Response:
    return view.page("record.html", found=await records.record_history(view.call, schema, id))


@routes.get("/reviews")
async def reviews_page(view: View) -> Response:
    found = await reviews.list_reviews(
        view.call,
        status=view.param("status", ReviewStatus, "open"),
        kind=view.param("kind", Kind | None),
        queue=view.param("queue"),
        order=view.param("order", reviews.ReviewOrder, "age"),
        limit=PAGE,
        cursor=view.param("cursor"),
    )
    wanted = {"status": "open"} | view.asked("status", "queue", "kind", "order", "cursor")
    return view.page("reviews.html", found=found, wanted=wanted)


@routes.get("/reviews/{id}")
async def review_page(view: View, id: PathId) -> Response:
    review = await reviews.get_review(view.call, id)
    if review["kind"] == "approval":
        fields = fields_for(review["json_schema"], review["editable"], review["values"])
    else:
        fields = fields_for(review["json_schema"], None, {})
    lessons: object = {}
    if review["flow"] in PROPOSAL_FLOWS:
        lessons = await corrections.list_corrections(view.call, proposal=review["run_id"], limit=1000)
    files = await reviews.files_in_review(view.call, id)
    return view.page("review.html", review=review, fields=fields, files=files, lessons=lessons)


@routes.get("/knowledge")
async def knowledge_page(view: View) -> Response:
    found = None
    if view.may("knowledge"):
        prefix = view.param("prefix", documents.DocumentPath | None)
        cursor = view.param("cursor", documents.DocumentPath | None)
        found = await documents.list_documents(view.call, prefix, limit=PAGE, cursor=cursor)
    return view.page("knowledge.html", found=found, health=await search.knowledge_health(view.call))


@routes.get("/knowledge/search")
async def search_page(view: View) -> Response:
    asked = view.asked("query", "role", "user", "top_k", "min_confidence")
    found = await search.search(view.call, parse(_SEARCH, asked)) if "query" in asked else None
    return view.page("search.html", found=found)


@routes.get("/knowledge/document")
async def document_page(view: View) -> Response:
    path = view.param("path", documents.DocumentPath)
    found = await documents.list_chunks(view.call, path, limit=PAGE, cursor=view.param("cursor", Seq, 0))
    listed = await documents.list_documents(view.call, prefix=path, limit=1)
    return view.page("document.html", found=found, listed=listed["data"])


@routes.get("/versions")
async def versions_page(view: View) -> Response:
    listed = (await versions.list_versions(view.call))["data"]
    ids = [version["id"] for version in listed]
    new = view.query.get("show", ids[0])
    earlier = ids[ids.index(new) + 1 :] if new in ids else []
    old = view.query.get("against") or next(iter(earlier), None)
    diff = None
    if old:
        before, after = [normalized(await versions.get_version(view.call, id)) for id in (old, new)]
        diff = await asyncio.to_thread(differences, before, after)
    return view.page("versions.html", listed=listed, old=old, new=new, diff=diff)


@routes.get("/keys")
async def keys_page(view: View) -> Response:
    return view.page("keys.html", found=await keys.list_keys(view.call, limit=PAGE, cursor=view.param("cursor")))


@routes.get("/audit")
async def audit_page(view: View) -> Response:
    found = await audit.list_audit_entries(view.call, PAGE, view.param("cursor", Seq, 0), newest_first=True)
    return view.page("audit.html", found=found)


@routes.get("/{rest:path}")
async def nowhere(view: View, rest: str) -> Response:
    if not rest:
        return RedirectResponse(f"{view.prefix}/console", 303)
    raise NotFound("page", rest)
