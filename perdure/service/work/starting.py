"""Making a run from a request, whether that came alone or as a row of a batch."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from perdure.runtime.services import Services
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from perdure.service.inputs import Body, SmallObject
from perdure.service.work import submission
from perdure.spec.errors import Conflict, Forbidden, Invalid, NotFound, suggest
from perdure.spec.nodes import AskNode
from perdure.spec.scalars import ExternalId
from perdure.spec.schemas import fields_of
from perdure.spec.values import digest, normalized
from perdure.spec.version import Version
from perdure.store.database import Database
from perdure.store.storage.files import File
from perdure.store.transaction import Tx
from perdure.store.work import runs, threads
from perdure.store.work.runs import Requester, Run
from perdure.store.work.threads import Thread


def _fits_a_path(id: str) -> str:
    if "/" in id or not id.strip("."):
        raise ValueError("is used in paths, so it can have no slash, and must be more than dots")
    return id


OwnId = Annotated[ExternalId, AfterValidator(_fits_a_path)]


class RunRequest(Body):
    input: Any = {}
    user: ExternalId | None = None
    metadata: SmallObject = {}
    external_id: OwnId | None = Field(
        None, description="Your own id, unique in the tenant. The same request again gives the same run."
    )


def id_for(db: Database, tenant: str, external_id: str) -> str:
    return digest(db.id, tenant, "external id", external_id)


def check_startable(version: Version, caller: Caller, name: str) -> None:
    if policy.permits(caller, Action.ADDRESS_PRIVATE):
        allowed = [*version.app.flows, *version.app.roles]
    else:
        allowed = [each for each, flow in version.flows.items() if flow.public]
    if name not in version.app.flows | version.app.roles:
        raise Invalid([("flow", f"there is no flow {name!r}. {suggest(name, allowed)}")])
    if name not in allowed:
        raise Forbidden("flow_not_public", f"Flow {name!r} is not `public: true`, so it needs an admin key.")
    if any(isinstance(node, AskNode) for node in version.flows[name].nodes.values()):
        raise Invalid([("flow", f"flow {name!r} asks questions, so it can only run in a conversation")])


def conformed(services: Services, version: Version, flow: str, given: Any) -> Any:
    schema = version.flows[flow].input
    try:
        return services.toolbox.conform(version, schema, given) if schema else given
    except Invalid as error:
        raise error.under("input") from None


@dataclass
class Start:
    """A run that is about to be made. Its request's input has been conformed."""

    services: Services
    version: Version
    flow: str
    tenant: str
    requester: Requester
    request: RunRequest
    _attached: list[File] = field(default_factory=list)

    async def find_files(self) -> None:
        ref = self.version.flows[self.flow].input
        given = self.request.input
        for name, schema in fields_of(self.version.schema_of(ref) if ref else {}).items():
            if schema.get("format") == "file" and given.get(name) is not None:
                try:
                    user = self.request.user
                    file = await self.services.files.usable_by(
                        self.tenant, user, given[name], self.requester.by_end_user
                    )
                except NotFound as missing:
                    raise Invalid([(f"input.{name}", missing.message)]) from None
                self._attached.append(file)

    def make(self, tx: Tx, id: str) -> tuple[Thread, Run]:
        request = self.request
        # Two requests with one id want the same thread, so the second waits here until the first has committed.
        thread = threads.find_or_begin(
            tx, self.tenant, "flow", f"{request.external_id or self.flow}:{id}", request.user
        )
        if request.external_id and (earlier := runs.find(tx, id)):
            self._require_same(earlier)
        run = Run.new(id, thread, self.flow, self.version.id, self.requester, request.input, request.metadata)
        run.external_id = request.external_id
        submission.attach(tx, self.services, self.version, thread, run.id, self._attached)
        return thread, run

    def _require_same(self, earlier: Run) -> None:
        request = self.request
        if (earlier.flow, earlier.owner, earlier.input) != (self.flow, request.user, normalized(request.input)):
            cause = f"Run {earlier.id} has the id {request.external_id!r}, with another flow, user or input."
            raise Conflict("id_taken", cause)
