"""The last step of a proposal: making a new version of it, or dropping it."""

from decimal import Decimal

from perdure.engine.steps.context import StepContext
from perdure.engine.steps.handlers import handles
from perdure.engine.steps.records import Record
from perdure.memory.thresholds import Threshold, thresholds_of
from perdure.spec.abilities import Skill
from perdure.spec.builtins import NEW_EXAMPLES, NEW_SKILL
from perdure.spec.errors import Conflict
from perdure.spec.nodes import AdoptNode
from perdure.spec.values import Json
from perdure.spec.version import Version
from perdure.store.apps import releases
from perdure.store.apps.releases import Release
from perdure.store.memory import corrections
from perdure.store.transaction import Tx


def _with_threshold(version: Version, values: Json) -> Version:
    flow = version.app.flows.get(values["flow"])
    threshold = Threshold(values["of"], Decimal(values["now"]))
    own = [edge for edge in flow.edges if edge.source == values["node"]] if flow else []
    if flow is None or threshold not in thresholds_of(own):
        raise Conflict(
            "outdated", f"The app has changed, and no longer compares {threshold.path} with {threshold.number}."
        )
    moved = iter(threshold.moved(own, Decimal(values["value"])))
    app = version.app.model_dump(by_alias=True)
    edges = [next(moved) if edge.source == values["node"] else edge for edge in flow.edges]
    app["flows"][values["flow"]]["edges"] = [edge.model_dump(by_alias=True) for edge in edges]
    return version.changed(app=app, base=None)


def _with_lessons(version: Version, name: str, ids: list[str]) -> Version:
    if name not in version.examples:
        raise Conflict("outdated", f"The app has changed, and no longer has the intents {name!r}.")
    return version.changed(lessons=version.lessons | {name: [*version.lessons.get(name, ()), *ids]}, base=None)


def _with_skill(version: Version, values: Json) -> Version:
    earlier = version.every_skill.get(values["name"]) or Skill(description="", instructions="")
    text = {name: values[name] for name in ("description", "instructions")}
    skill = earlier.model_copy(update={**text, "version": earlier.version + 1})
    return version.changed(learnt_skills=version.learnt_skills | {values["name"]: skill}, base=None)


def _changed(version: Version, flow: str, values: Json, corrected: list[str]) -> Version:
    if flow == NEW_EXAMPLES:
        return _with_lessons(version, values["intents"], corrected)
    return (_with_skill if flow == NEW_SKILL else _with_threshold)(version, values)


@handles(AdoptNode)
async def adopt(ctx: StepContext, node: AdoptNode) -> Record:
    """It changes the version that is current now, which may be newer than the one that was proposed on."""
    run = ctx.run
    services = ctx.services
    ids = [found.id for found in await services.db.read_bulk(corrections.where, run.tenant, proposal=run.id)]
    if not node.approved:
        ctx.also.append(lambda tx: corrections.mark(tx, ids, "rejected", run.id))
        return await ctx.end(None, "dropped")
    verdict = (await ctx.scope(["review"], ["review"]))["review"]
    by = f"{verdict['by']}, by proposal {run.id}"
    values = verdict["values"]

    def release(tx: Tx, before: Release | None, version: str) -> str | None:
        history = releases.history(tx, run.tenant)
        if done := next((past for past in history if past.by == by), None):
            return done.version
        if next(iter(history), None) != before:
            return None
        releases.add(
            tx, run.tenant, Release(version, by, before.canary if before else None, before.percent if before else 0)
        )
        corrections.mark(tx, ids, "adopted", run.id)
        return version

    history = await services.db.read_bulk(releases.history, run.tenant)
    released = next((past.version for past in history if past.by == by), None)
    while released is None:
        before = await services.db.read(releases.current, run.tenant)
        current = await services.versions.get(before.version) if before else services.current
        version = await services.versions.publish(_changed(current, run.flow, values, ids))
        await services.classifiers.prepare_all(version)
        released = await services.db.write(release, before, version.id)
    return await ctx.end({"version": released}, f"released version {released}")
