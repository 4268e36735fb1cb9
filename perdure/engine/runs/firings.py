"""Starting the run for one firing of a schedule."""

from datetime import datetime
from zoneinfo import ZoneInfo

from perdure.engine import budgets
from perdure.engine.runs import endings, lifecycle
from perdure.engine.runs.endings import Ending
from perdure.runtime.services import Services
from perdure.spec.clock import clock_names
from perdure.spec.data.steps import Firing
from perdure.spec.errors import Fault
from perdure.spec.templates.language import render
from perdure.spec.values import digest, normalized
from perdure.store import backups
from perdure.store.transaction import Tx
from perdure.store.work import runs, threads
from perdure.store.work.runs import Requester, Run


async def fire(services: Services, firing: Firing) -> str | None:
    """The run's id, or None if the tenant no longer has the schedule. Firing again for the same time changes nothing.

    Raises while a budget is used up, so that Temporal tries again.
    """
    version = await services.releases.stable(firing.tenant)
    if (schedule := version.app.schedules.get(firing.schedule)) is None:
        return None
    zone = schedule.timezone or version.app.timezone
    due = datetime.fromtimestamp(firing.due_at, ZoneInfo(zone))
    # Temporal may fire twice at a time that comes twice, when the clocks go back.
    moment = due.replace(tzinfo=None).isoformat() if schedule.is_at_set_times else due.isoformat()
    id = digest(services.db.id, firing.tenant, firing.schedule, moment)
    metadata = {"schedule": firing.schedule, "due": due.isoformat()}
    given = error = None
    try:
        given = normalized(render(schedule.input, clock_names(due)))
        if schema := version.flows[schedule.flow].input:
            given = services.toolbox.conform(version, schema, given)
    except Fault as fault:
        error = fault.as_dict()
    limits = services.current.app.limits
    locale = "en" if version.app.language == "multilingual" else version.app.language

    def start(tx: Tx) -> None:
        if runs.find(tx, id):
            return
        budgets.check(tx, budgets.of(limits, firing.tenant, schedule.user, "tokens", "cost"))
        thread = threads.find_or_begin(tx, firing.tenant, "flow", f"{schedule.flow}:{id}", schedule.user)
        requester = Requester(locale=locale, timezone=zone, attributes={})
        run = Run.new(id, thread, schedule.flow, version.id, requester, given, metadata)
        # A restore cannot know whether this firing ran after the backup was taken.
        run.progress.restored = firing.due_at < backups.restored_at(tx)
        if not lifecycle.accept(tx, thread, run).resent and error:  # As a run that has failed, someone will see it.
            endings.end(tx, run, Ending("failed", error=error))

    await services.db.write(start)
    return id
