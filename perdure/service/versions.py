"""Publishing flows and prompts while the app runs, trying them on a share of conversations, and rolling back."""

import asyncio
import tempfile
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from perdure.runtime.deployment import stranded_runs
from perdure.runtime.findings import BadApp
from perdure.runtime.loader import load_app
from perdure.runtime.services import Services
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.idempotency import once
from perdure.service.inputs import Body
from perdure.spec.data.replies import Page
from perdure.spec.data.replies.versions import Published, VersionStatus, VersionView
from perdure.spec.data.usage import NO_USAGE
from perdure.spec.errors import Conflict, Invalid, NotFound
from perdure.spec.values import Json
from perdure.spec.version import Version
from perdure.store.apps import releases
from perdure.store.apps.releases import FOLDER, Release

FileName = Annotated[
    str, StringConstraints(pattern=r"^[^./\\\x00][^/\\\x00]*(/[^./\\\x00][^/\\\x00]*)*$", max_length=200)
]


# These name servers, secrets and allowances, which are the operator's to choose.
_FIXED = ("models", "rag", "language", "limits", "services", "mcp", "tools", "agents")


_RETIRED: tuple[VersionStatus, int] = ("retired", 0)


class Rollout(Body):
    percent: int = Field(100, ge=0, le=100, description="Under 100, it is a canary for that share of conversations.")


class NewVersion(Rollout):
    files: dict[FileName, str] = Field(max_length=1000, description="app.yaml and the files that it names, as text.")


async def _history(services: Services, tenant: str) -> list[Release]:
    """Newest first. A tenant that has published nothing is on the app folder's version."""
    return await services.db.read_bulk(releases.history, tenant) or [Release(services.current.id, FOLDER)]


async def _listed(services: Services, tenant: str) -> dict[str, VersionView]:
    history = await _history(services, tenant)
    figures = await services.db.read_bulk(releases.figures, tenant)
    now = history[0]
    found: dict[str, VersionView] = {}
    shares: dict[str | None, tuple[VersionStatus, int]] = {
        now.version: ("current", 100 - now.percent),
        now.canary: ("canary", now.percent),
    }
    for release in reversed([*history, Release(services.current.id, FOLDER)]):
        for id in filter(None, (release.version, release.canary)):
            if id not in found or found[id]["published_at"] is None:
                status, percent = shares.get(id, _RETIRED)

                used = figures.get(id, {"runs": {}, "mean_ms": None, "usage": NO_USAGE})
                found[id] = {
                    "id": id,
                    "status": status,
                    "percent": percent,
                    "published_at": release.created_at or None,
                    "published_by": release.by,
                    "runs": used["runs"],
                    "mean_ms": used["mean_ms"],
                    "tokens": used["usage"]["input_tokens"] + used["usage"]["output_tokens"],
                    "usage": used["usage"],
                }
    return dict(sorted(found.items(), key=lambda item: -(item[1]["published_at"] or 0)))


async def _release(
    call: AllowedCall, key: str | None, version: Version, percent: int, warnings: list[str]
) -> Published:
    services = call.services
    used = {tool for flow in version.flows for tool in version.tools_of(flow)}
    if unfit := {name: problem for name, problem in services.toolbox.unfit_tools(version).items() if name in used}:
        problems = ", ".join(f"{name} has {problem}" for name, problem in unfit.items())
        raise Conflict(
            "tools_changed", f"Version {version.id} needs tools that the workers no longer have: {problems}."
        )
    await services.classifiers.prepare_all(version)
    stable = (await _history(services, call.caller.tenant))[0].version
    whole = percent == 100 or version.id == stable
    release = Release(version.id, call.caller.name) if whole else Release(stable, call.caller.name, version.id, percent)
    await once(call, key, lambda tx: releases.add(tx, call.caller.tenant, release))
    listed = (await _listed(services, call.caller.tenant))[version.id]
    return {**listed, "warnings": warnings, "stranded": await stranded_runs(services, call.caller.tenant)}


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


@requires(Action.RELEASE)
async def publish_version(call: AllowedCall, body: NewVersion, idempotency_key: str | None = None) -> Published:
    services = call.services
    version, warnings = await asyncio.to_thread(_compile, services, body.files)
    return await _release(
        call,
        idempotency_key,
        await services.releases.prepare_next(version, call.caller.tenant),
        body.percent,
        warnings,
    )


@requires(Action.ADMINISTER)
async def list_versions(call: AllowedCall) -> Page[VersionView]:
    return {"data": list((await _listed(call.services, call.caller.tenant)).values()), "next": None}


@requires(Action.ADMINISTER)
async def get_version(call: AllowedCall, id: str) -> Json:
    services = call.services
    if id not in await _listed(services, call.caller.tenant):
        raise NotFound("version", id)
    version = await services.versions.get(id)
    return version.model_dump(by_alias=True, exclude_defaults=True, exclude={"app": set(_FIXED)})


@requires(Action.RELEASE)
async def roll_back(call: AllowedCall, idempotency_key: str | None = None) -> Published:
    services = call.services
    history = await _history(services, call.caller.tenant)
    # Returning to an earlier version takes all the later ones off the trail, so that rollbacks keep going back.
    trail = [] if history[-1].by == FOLDER else [services.current.id]
    for release in reversed(history):
        if release.version in trail:
            del trail[trail.index(release.version) :]
        trail.append(release.version)
    if not history[0].canary and len(trail) < 2:
        raise Conflict("no_earlier_version", "There is no earlier version to return to.")
    target = await services.versions.get(trail[-1 if history[0].canary else -2])
    return await _release(call, idempotency_key, target, 100, [])


@requires(Action.RELEASE)
async def release_version(
    call: AllowedCall, id: str, body: Rollout | None = None, idempotency_key: str | None = None
) -> Published:
    services = call.services
    if id not in await _listed(services, call.caller.tenant):
        raise NotFound("version", id)
    return await _release(call, idempotency_key, await services.versions.get(id), body.percent if body else 100, [])
