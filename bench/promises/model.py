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
    # The earlier turn that its message refers to.
    about: "Work | None" = None
    confirmation_id: str | None = None
    # The customer has been told that it waits; later turns have gone first.
    is_told: bool = False
    is_overtaken: bool = False
    is_paused: bool = False
    is_restored: bool = False
    # It comes from a backup, and has yet to ask a person whether it paid since.
    is_doubted: bool = False
    id: str | None = None

    @property
    def payment_tag(self):
        return (self.claim or self).tag

    @property
    def is_decidable(self):
        """Turns that are woken together, when a pause ends, may go on in any order."""
        conversation = self.conversation
        is_one_of_many = conversation and conversation.is_paused and len(conversation.open_turns) > 1
        return self.review and not is_one_of_many

    @property
    def ends_when_cancelled(self):
        """One that is in line ends only when its turn comes."""
        return not self.conversation or self.review or self is self.conversation.next_up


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

    # The turn whose confirmation is open, and whether anything has been said after its question.
    offer: Work | None = None
    is_offer_buried: bool = False
    # The form that the confirmation interrupted.
    interrupted: Work | None = None
    # A fork may hold the copy of a question that it cannot answer, and a withdrawal is then asked about.
    is_fork: bool = False
    awaits_person: bool = False
    is_held: bool = False
    # The turns that have said something, in that order.
    speakers: list = field(default_factory=list)
    # How work ended, as the customer was told: each the turn that it is filed under, the work, and its status.
    notices: list = field(default_factory=list)

    @property
    def open_turns(self):
        return [turn for turn in self.turns if turn.status in OPEN]

    @property
    def first_open(self):
        return next(iter(self.open_turns), None)

    @property
    def next_up(self):
        """Messages in line go before a turn that has been overtaken."""
        able = [turn for turn in self.open_turns if not turn.review]
        return min(able, key=lambda turn: turn.is_overtaken, default=None)

    @property
    def spoke_last(self):
        return self.speakers[-1] if self.speakers else None

    @property
    def requests(self):
        return [turn for turn in self.open_turns if turn.review and turn.review.queue == "adjusters"]

    @property
    def is_idle(self):
        return not (self.open_turns or self.is_paused or self.is_held)

    def hear(self, turn=None):
        """Something is said, by a turn or outside any."""
        self.speakers += [turn] if turn else []
        self.is_offer_buried = True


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
        fork = self.conversations[name] = Conversation(name, source.user, is_fork=True)
        copies = {}
        for turn in source.turns[:count]:
            copy = Work(turn.kind, turn.tag, turn.tenant, turn.user, turn.level, turn.edition, conversation=fork)
            copy.status = "completed" if turn.status == "completed" else "cancelled"
            copy.has_begun = turn.has_begun
            copy.effects = {} if turn.status in OPEN else dict(turn.effects)
            copies[turn] = copy
        fork.turns = list(copies.values())
        fork.notices = [(copies[turn], *told) for turn, *told in source.notices if turn in copies]
        fork.speakers = [copies[turn] for turn in source.speakers if turn in copies]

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
        for conversation in saved.conversations.values():
            conversation.offer = None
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
            while not conversation.is_paused and (turn := conversation.next_up):
                self._advance(turn)
            for turn in conversation.turns[:-1]:
                turn.is_overtaken = turn.is_overtaken or turn.is_told
        for run in self.tenant.runs:
            while run.status in OPEN and not run.is_paused and not run.review:
                self._advance(run)

    def _advance(self, work):
        verdict, work.verdict = work.verdict, None
        conversation = work.conversation
        if conversation and not work.has_begun and self._is_taken_by_the_runtime(work):
            return
        work.has_begun = True
        if verdict is None:
            self._begin(work)
        elif verdict in ("reject", "done"):
            self._end(work, "completed")
        elif work.kind == "refund":
            conversation.form = work
            conversation.offer = conversation.interrupted = None
            self._end(work, "completed", replies=True)
        else:
            self._pay(work)

    def _is_taken_by_the_runtime(self, turn):
        """Begins the turn. True if its message is a person's to answer, settles a confirmation or withdraws."""
        conversation = turn.conversation
        offer, is_buried = conversation.offer, conversation.is_offer_buried
        turn.has_begun = True
        conversation.hear(turn)
        if conversation.is_held and turn.kind != "withdraw":
            self._end(turn, "completed")
            return True
        conversation.offer = None
        if conversation.interrupted:
            conversation.form, conversation.interrupted = conversation.interrupted, None
            turn.kind = "aside" if turn.kind == "answer" else turn.kind
        if offer and ((turn.kind == "yes" and not is_buried) or (turn.kind == "button" and turn.about is offer)):
            turn.claim = offer
            turn.edition = offer.edition
            self._pay(turn)
            return True
        if turn.kind == "withdraw":
            (request,) = conversation.requests
            request.is_told = False
            self.cancel(request)
            self._end(turn, "completed")
        return turn.kind == "withdraw"

    def _begin(self, work):
        conversation = work.conversation
        if work.kind == "refund" and work.about:
            self._end(work, "completed")
        elif work.kind == "offer":
            conversation.interrupted, conversation.form = conversation.form, None
            conversation.offer = work
            conversation.is_offer_buried = False
            work.status = "completed"
        elif work.kind == "refund":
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
        if work.conversation:
            work.is_told = True
            work.conversation.hear(work)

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

    def _end(self, work, status, replies=False):
        work.status = status
        if status == "completed":
            work.effects = {}
        elif "reserve" in work.effects:
            work.effects["reserve"] = "undone"
            if work.is_restored:
                self.undoing.append(work)
                self._open_to("operators", work)
        if work.origin:
            work.origin.notices.append((work.origin.spoke_last, work, status))
            work.origin.hear()
        elif work.is_told:
            work.conversation.notices += [] if replies else [(work, work, status)]
            work.conversation.hear(work)

    def take_over(self, conversation):
        conversation.hear()
        for turn in conversation.open_turns if not conversation.awaits_person else ():
            self.cancel(turn)
        conversation.form = conversation.offer = conversation.interrupted = None
        conversation.awaits_person = False
        conversation.is_held = True

    def cancel(self, work):
        """A question about a payment outlives its run."""
        if work.review and work.review.queue != "operators":
            work.review = None
        if work.conversation and not work.has_begun:
            work.conversation.hear(work)
        work.has_begun = True
        work.verdict = None
        self._end(work, "cancelled")

    def retry(self, work):
        work.status = "queued"
        work.effects = {}
        work.is_told = False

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
