"""Publishing flows and prompts while the app runs, trying them on a share of conversations, and rolling back."""

import asyncio
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import Field, StringConstraints

from perdure.api.auth import Admin, may
from perdure.api.idempotency import IdempotencyKey, once
from perdure.api.views import View
from perdure.api.wire import Body, Page, PathId, UploadRoute, router, send, services_of
from perdure.runtime.deployment import stranded_runs
from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.runtime.services import Services
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.spec.data.replies import Status
from perdure.spec.errors import Conflict, Invalid, NotFound
from perdure.spec.values import Json
from perdure.spec.version import Version
from perdure.store.apps import releases
from perdure.store.apps.releases import FOLDER, Release

routes = router("versions", UploadRoute)

Releaser = Annotated[Caller, may(Action.RELEASE)]
FileName = Annotated[
    str, StringConstraints(pattern=r"^[^./\\\x00][^/\\\x00]*(/[^./\\\x00][^/\\\x00]*)*$", max_length=200)
]
# These name servers, secrets and allowances, which are the operator's to choose.
_FIXED = ("models", "rag", "language", "limits", "services", "mcp", "tools", "agents")


class Rollout(Body):
    percent: int = Field(100, ge=0, le=100, description="Under 100, it is a canary for that share of conversations.")


class NewVersion(Rollout):
    files: dict[FileName, str] = Field(max_length=1000, description="app.yaml and the files that it names, as text.")


class VersionView(View):
    id: str
    status: Literal["current", "canary", "retired"]
    percent: int
    published_at: float | None
    published_by: str
    runs: dict[Status, int]
    mean_ms: float | None
    tokens: int


class Stranded(View):
    run_id: str
    tool: str
    problem: Literal["gone", "changed"]


class Published(VersionView):
    warnings: list[str]
    stranded: list[Stranded]


async def _history(services: Services, tenant: str) -> list[Release]:
    """Newest first. A tenant that has published nothing is on the app folder's version."""
    return await services.db.read_bulk(releases.history, tenant) or [Release(services.current.id, FOLDER)]


async def _listed(services: Services, tenant: str) -> dict[str, Json]:
    history = await _history(services, tenant)
    figures = await services.db.read_bulk(releases.figures, tenant)
    now = history[0]
    found: dict[str, Json] = {}
    shares = {now.version: ("current", 100 - now.percent), now.canary: ("canary", now.percent)}
    for release in reversed([*history, Release(services.current.id, FOLDER)]):
        for id in filter(None, (release.version, release.canary)):
            if id not in found or found[id]["published_at"] is None:
                status, percent = shares.get(id, ("retired", 0))
                origin = {"published_at": release.created_at or None, "published_by": release.by}
                used = figures.get(id, {"runs": {}, "mean_ms": None, "tokens": 0})
                found[id] = {"id": id, "status": status, "percent": percent, **origin, **used}
    return dict(sorted(found.items(), key=lambda item: -(item[1]["published_at"] or 0)))


async def _release(
    request: Request, caller: Caller, key: str | None, version: Version, percent: int, warnings: list[str]
) -> Response:
    services = services_of(request)
    used = {tool for flow in version.flows for tool in version.tools_of(flow)}
    if unfit := {name: problem for name, problem in services.toolbox.unfit_tools(version).items() if name in used}:
        problems = ", ".join(f"{name} has {problem}" for name, problem in unfit.items())
        raise Conflict(
            "tools_changed", f"Version {version.id} needs tools that the workers no longer have: {problems}."
        )
    await services.classifiers.prepare_all(version)
    stable = (await _history(services, caller.tenant))[0].version
    whole = percent == 100 or version.id == stable
    release = Release(version.id, caller.name) if whole else Release(stable, caller.name, version.id, percent)
    await once(request, key, lambda tx: releases.add(tx, caller.tenant, release))
    listed = (await _listed(services, caller.tenant))[version.id]
    return send(listed | {"warnings": warnings, "stranded": await stranded_runs(services, caller.tenant)})


def _compile(services: Services, files: dict[str, str]) -> tuple[Version, list[str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        try:
            for file, text in files.items():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                (folder / file).write_text(text, "utf-8-sig")
            loaded = load_app(folder, services.toolbox)
        except OSError as error:
            raise Invalid([("files", f"cannot be laid out as a folder: {error.strerror}")]) from None
        except BadApp as error:
            faults = [finding for finding in error.findings if not finding.warning]
            causes = [(f"{f.file.name}:{f.line}", f"{f.cause} {f.fix}") for f in faults]
            raise Invalid(causes, "bad_app") from None
    if changed := [key for key in _FIXED if getattr(loaded.version.app, key) != getattr(services.current.app, key)]:
        raise Invalid(
            [(f"app.yaml:{key}", "can be changed only in the app folder on the server") for key in changed], "bad_app"
        )
    return loaded.version, [f"{f.file.name}:{f.line}: {f.cause}" for f in loaded.warnings]


@routes.post("/versions", response_model=Published)
async def publish_version(
    request: Request, body: NewVersion, caller: Releaser, idempotency_key: IdempotencyKey = None
) -> Response:
    """Checks an edit against the workers' tools and serves it to the caller's tenant. A bad one changes nothing."""
    services = services_of(request)
    version, warnings = await asyncio.to_thread(_compile, services, body.files)
    return await _release(
        request,
        caller,
        idempotency_key,
        await services.releases.prepare_next(version, caller.tenant),
        body.percent,
        warnings,
    )


@routes.get("/versions", response_model=Page[VersionView])
async def list_versions(request: Request, caller: Admin) -> Response:
    """The tenant's versions, newest first, each with the figures of its turns and runs."""
    return send({"data": list((await _listed(services_of(request), caller.tenant)).values()), "next": None})


@routes.get("/versions/{id}", response_model=dict[str, Any])
async def get_version(request: Request, id: PathId, caller: Admin) -> Response:
    """Its roles, flows, tools and examples, less what has its default and what is the operator's."""
    services = services_of(request)
    if id not in await _listed(services, caller.tenant):
        raise NotFound("version", id)
    version = await services.versions.get(id)
    return send(version.model_dump(by_alias=True, exclude_defaults=True, exclude={"app": set(_FIXED)}))


@routes.post("/versions/rollback", response_model=Published)
async def roll_back(request: Request, caller: Releaser, idempotency_key: IdempotencyKey = None) -> Response:
    """Ends the canary if there is one, and else returns to the version that was current before this one."""
    services = services_of(request)
    history = await _history(services, caller.tenant)
    # Returning to an earlier version takes all the later ones off the trail, so that rollbacks keep going back.
    trail = [] if history[-1].by == FOLDER else [services.current.id]
    for release in reversed(history):
        trail = (
            [*trail[: trail.index(release.version)], release.version]
            if release.version in trail
            else [*trail, release.version]
        )
    if not history[0].canary and len(trail) < 2:
        raise Conflict("no_earlier_version", "There is no earlier version to return to.")
    target = await services.versions.get(trail[-1 if history[0].canary else -2])
    return await _release(request, caller, idempotency_key, target, 100, [])


@routes.post("/versions/{id}/release", response_model=Published)
async def release_version(
    request: Request, id: PathId, caller: Releaser, body: Rollout | None = None, idempotency_key: IdempotencyKey = None
) -> Response:
    """Serves one of the tenant's versions to all conversations, or as a canary to some."""
    services = services_of(request)
    if id not in await _listed(services, caller.tenant):
        raise NotFound("version", id)
    return await _release(
        request, caller, idempotency_key, await services.versions.get(id), body.percent if body else 100, []
    )
