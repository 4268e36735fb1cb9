"""What the service should hold once it is at rest. It knows the app and the promises, and asks the service nothing."""

from copy import deepcopy
from dataclasses import dataclass, field

OPEN = ("queued", "waiting")
CLAIMED = 820
CHARGED = 5


@dataclass
class World:
    """What a restore does not set back."""

    # By tag: the tenant, user, amount and edition of the one payment that is due.
    payments: dict = field(default_factory=dict)
    declined: set = field(default_factory=set)
    # By tag: every turn and run that was ever accepted.
    accepted: dict = field(default_factory=dict)


@dataclass(eq=False)
class Review:
    queue: str
    # What it is about. A refund is paid under its own tag, by the turn that answers its form.
    tag: str
    amount: int
    approvals: int = 1
    revision: int = 1
    approvers: set = field(default_factory=set)
    # The service's name for it, once it has been seen.
    id: str | None = None


@dataclass(eq=False)
class Work:
    """A turn, or a run outside any conversation."""

    kind: str
    tag: str
    tenant: str
    user: str
    level: int
    edition: int
    mode: str = "plain"
    status: str = "queued"
    has_begun: bool = False
    conversation: "Conversation | None" = None
    # For a run: the conversation that started it, which may since have been deleted.
    origin: "Conversation | None" = None
    review: Review | None = None
    # A person's word that the work has yet to act on.
    verdict: str | None = None
    amount: int = CHARGED
    claim: "Work | None" = None
    effects: dict = field(default_factory=dict)
    # The notices that are filed under this turn, each a run and how it ended.
    notices: list = field(default_factory=list)
    is_paused: bool = False
    is_restored: bool = False
    # It comes from a backup, and has yet to ask a person whether it paid since.
    is_doubted: bool = False
    id: str | None = None

    @property
    def payment_tag(self):
        return (self.claim or self).tag


@dataclass(eq=False)
class Conversation:
    name: str
    user: str
    turns: list = field(default_factory=list)
    # The approved refund whose form is open.
    form: Work | None = None
    is_paused: bool = False
    # The queues whose reviewers may read it.
    queues: set = field(default_factory=set)

    @property
    def first_open(self):
        return next((turn for turn in self.turns if turn.status in OPEN), None)


@dataclass(eq=False)
class Tenant:
    name: str
    # By user: the word that is in all of their data. Erasing them retires it.
    markers: dict
    conversations: dict = field(default_factory=dict)
    runs: list = field(default_factory=list)
    edition: int = 0
    # By queue: the users who have had a review in it.
    reviewed: dict = field(default_factory=dict)

    @property
    def works(self):
        return [turn for conversation in self.conversations.values() for turn in conversation.turns] + self.runs

    def fork(self, source, name, count):
        """A fork holds text only, so it never has the form that follows an approval."""
        fork = self.conversations[name] = Conversation(name, source.user)
        for turn in source.turns[:count]:
            copy = Work(turn.kind, turn.tag, turn.tenant, turn.user, turn.level, turn.edition, conversation=fork)
            copy.status = turn.status.replace("failed", "cancelled")
            copy.has_begun = True
            copy.effects = dict(turn.effects)
            copy.notices = list(turn.notices)
            fork.turns.append(copy)

    def erase(self, user, marker):
        self.conversations = {name: kept for name, kept in self.conversations.items() if kept.user != user}
        self.runs = [run for run in self.runs if run.user != user]
        self.markers[user] = marker

    def backup(self):
        """The tenant as a restore will bring it back."""
        saved = deepcopy(self)
        for work in saved.works:
            work.is_restored = True
            work.is_doubted = True
        return saved


class Model:
    """Moves a tenant's work on, as far as it goes without a person."""

    def __init__(self, tenant, world):
        self.tenant = tenant
        self.world = world
        # Restored runs that must ask a person before they undo, since they may have done so after the backup.
        self.undoing = []

    def accept(self, work):
        self.world.accepted[work.tag] = work
        (work.conversation.turns if work.conversation else self.tenant.runs).append(work)

    def settle(self):
        for conversation in self.tenant.conversations.values():
            while not conversation.is_paused and (turn := conversation.first_open) and not turn.review:
                self._advance(turn)
        for run in self.tenant.runs:
            while run.status in OPEN and not run.is_paused and not run.review:
                self._advance(run)

    def _advance(self, work):
        verdict, work.verdict = work.verdict, None
        work.has_begun = True
        if verdict is None:
            self._begin(work)
        elif verdict in ("reject", "done"):
            self._end(work, "completed")
        elif work.kind == "refund":
            work.conversation.form = work
            self._end(work, "completed")
        else:
            self._pay(work)

    def _begin(self, work):
        conversation = work.conversation
        if work.kind == "refund":
            self._ask(work, Review("adjusters", work.tag, CLAIMED, approvals=2))
        elif work.kind == "answer" and conversation.form:
            work.claim, conversation.form = conversation.form, None
            work.amount = work.claim.amount
            work.edition = work.claim.edition
            work.is_doubted = work.claim.is_doubted
            self._pay(work)
        elif work.kind == "charge":
            self._pay(work)
        elif work.kind == "errand" and conversation:
            run = Work("errand", work.tag, work.tenant, work.user, work.level, work.edition, work.mode)
            run.origin = conversation
            run.is_restored = run.is_doubted = work.is_restored
            self.accept(run)
            self._end(work, "completed")
        elif work.kind == "errand":
            work.effects["reserve"] = "stands"
            self._ask(work, Review("managers", work.tag, CLAIMED))
        else:
            self._end(work, "failed" if work.kind == "power" else "completed")

    def _ask(self, work, review):
        work.status = "waiting"
        work.review = review
        self._open_to(review.queue, work)

    def _open_to(self, queue, work):
        self.tenant.reviewed.setdefault(queue, set()).add(work.user)
        if conversation := work.conversation or work.origin:
            conversation.queues.add(queue)

    def _doubt(self, work):
        work.effects["pay"] = "unknown"
        self._ask(work, Review("operators", work.payment_tag, work.amount))

    def _pay(self, work):
        tag = work.payment_tag
        if work.is_doubted:
            work.is_doubted = False
            self._doubt(work)
        elif work.mode == "decline" and tag not in self.world.declined:
            self.world.declined.add(tag)
            self._end(work, "failed")
        else:
            assert tag not in self.world.payments, f"The model itself would pay {tag} twice."
            self.world.payments[tag] = (work.tenant, work.user, work.amount, f"edition-{work.edition}")
            if work.mode in ("lose", "hang"):
                self._doubt(work)
            else:
                self._end(work, "completed")

    def _end(self, work, status):
        work.status = status
        if status == "completed":
            work.effects = {}
        elif "reserve" in work.effects:
            work.effects["reserve"] = "undone"
            if work.is_restored:
                self.undoing.append(work)
                self._open_to("operators", work)
        if work.origin:
            spoke_last = [turn for turn in work.origin.turns if turn.has_begun][-1]
            spoke_last.notices.append((work, status))

    def cancel(self, work):
        """A question about a payment outlives its run."""
        if work.review and work.review.queue != "operators":
            work.review = None
        work.has_begun = True
        work.verdict = None
        self._end(work, "cancelled")

    def retry(self, work):
        work.status = "queued"
        work.effects = {}

    def approve(self, work, person, amount):
        review = work.review
        if amount != review.amount:
            review.amount = amount
            review.revision += 1
            review.approvers = set()
        review.approvers.add(person)
        if len(review.approvers) == review.approvals:
            work.amount = amount
            self.close_review(work, "approve")

    def close_review(self, work, verdict):
        work.review = None
        work.verdict = verdict
        if verdict == "done":
            work.effects["pay"] = "stands"
        else:
            work.effects.pop("pay", None)
