"""The rules. Each makes a request, says what its status must be, and tells the model what was accepted."""

import random
from dataclasses import dataclass

from hypothesis.stateful import RuleBasedStateMachine

from bench.promises.callers import REVIEWERS, USERS, Callers, require
from bench.promises.checks import Books, Inspector
from bench.promises.dialogue import DialogueRules
from bench.promises.model import OPEN, Conversation, Model, Tenant, Work, World
from bench.promises.rules import RULES, Skip, operation
from bench.promises.service import APP
from perdure.testing import until

# Few, and the same in each tenant, so that they collide.
NAMES = ("desk", "help", "shop", "till")
# Only a fork takes this one, so that there is room for it.
SPARE = "copy"
MODES = ("plain", "plain", "decline", "lose")
# The rules that take seconds wait for this many operations, so that a plain fault shows first.
WARM_UP = 300


@dataclass
class Page:
    """A review as someone last saw it."""

    review_id: str
    queue: str
    revision: int


class Site:
    """One tenant: its model, its credentials, and the pages that its reviewers have open."""

    def __init__(self, campaign, world, books):
        name = f"tenant-{campaign.serial()}"
        self.model = Model(Tenant(name, {user: f"mark{campaign.serial()}x" for user in USERS}), world)
        self.callers = Callers(campaign.service, name, lambda: self.model.tenant)
        self.versions = {0: self.callers.call(self.callers.admin, "GET", "/v1/versions")[1]["data"][0]["id"]}
        self.inspector = Inspector(self.callers, books, self.versions)
        self.pages = []


class Promises(DialogueRules, RuleBasedStateMachine):
    def __init__(self, campaign):
        super().__init__()
        self.campaign = campaign
        self.service = campaign.service
        self.world = World()
        self.books = Books(self.service, self.world)
        self.sites = [Site(campaign, self.world, self.books) for _ in range(2)]
        self.saved = None
        self.is_restored = False
        self.steps = 0
        self.trail = []

    def begin_step(self, act, choice):
        """Hypothesis turns many rules off for a whole example. A long story needs most, so most steps take any."""
        self.steps += 1
        self.dice = random.Random(f"{self.campaign.seed} {self.sites[0].model.tenant.name} {self.steps} {choice}")
        return act if self.dice.random() < 0.15 else self.pick(RULES.values())

    def perform(self, act):
        """False if the rule made no request."""
        # Most work is in one tenant, since faults need long stories.
        self.site = self.sites[self.dice.random() < 0.15]
        self.model = self.site.model
        self.callers = self.site.callers
        self.touched = set()
        try:
            act(self)
        except Skip:
            return False
        if act.__name__.startswith("read_"):
            # Its replies have been searched, and the next write compares the state.
            self.books.read()
            return True
        self.model.settle()
        while self.model.undoing:
            self.allow_undo(self.model.undoing.pop())
        # With nothing touched, any conversation will do: none may have changed.
        self.site.inspector.until_agreed(self.model, sorted(self.touched) or [self.dice.choice(NAMES)])
        return True

    def allow_undo(self, run):
        def asked():
            path = f"/v1/reviews?status=open&kind=undo_failed&run_id={run.id}"
            return self.callers.call(self.callers.admin, "GET", path)[1]["data"]

        self.decide(2, 200, self.reviewer_of("operators"), until(asked)[0]["id"], "retry")

    def check_everything(self):
        for site in self.sites:
            site.model.settle()
            site.inspector.until_agreed(site.model, (*NAMES, SPARE))

    def teardown(self):
        self.campaign.finish(self)

    @property
    def tenant(self):
        return self.model.tenant

    def pick(self, options):
        if not (options := list(options)):
            raise Skip
        return self.dice.choice(options)

    def pick_conversation(self, wanted=lambda conversation: True):
        conversation = self.pick(filter(wanted, self.tenant.conversations.values()))
        self.touched.add(conversation.name)
        return conversation

    def pick_work(self, wanted):
        work = self.pick(filter(wanted, self.tenant.works))
        self.touch(work)
        return work

    def touch(self, work):
        if conversation := work.conversation or work.origin:
            self.touched.add(conversation.name)

    def pick_place(self):
        """An id, and its user: the one that has it, or any if it is free."""
        name = self.pick(NAMES)
        self.touched.add(name)
        known = self.tenant.conversations.get(name)
        return name, known.user if known else self.pick(USERS)

    def acting_for(self, user):
        """The user's own token, or a backend's key of any level."""
        return self.pick([self.callers.tokens[user], self.pick(self.callers.backends.values())])

    def expect(self, promise, statuses, caller, method, path, body=None, headers=None):
        self.trail.append(f"{caller.tenant} {caller.name}: {method} {path} {repr(body or '')[:200]}")
        status, reply = self.callers.call(caller, method, path, body, headers)
        self.trail[-1] += f" -> {status}"
        require(promise, status in statuses, f"{method} {path} should give {statuses}, and gave {status}: {reply}")
        return reply

    def new_work(self, kind, user, caller, mode="plain"):
        tag = f"{self.tenant.markers[user]}-{self.campaign.serial()}"
        return Work(kind, tag, self.tenant.name, user, caller.level, self.tenant.edition, mode)

    def send(self, kind, name, user, mode="plain", wait=True, content=None, about=None):
        """`about` is the earlier turn that the message refers to."""
        caller = self.acting_for(user)
        turn = self.new_work(kind, user, caller, mode)
        turn.about = about
        conversation = self.tenant.conversations.get(name) or Conversation(name, user)
        # Which of several open turns comes first can be a matter of milliseconds.
        may_interrupt = content is None and len(conversation.open_turns) < 2
        if_busy = self.pick(["queue"] * 6 + ["reject"] + ["interrupt"] * may_interrupt)
        content = content or f"{kind} {turn.tag} secret_{self.pick(['low', 'mid', 'top'])}"
        body = {"content": "7" if kind == "answer" else content, "user": user, "if_busy": if_busy}
        body["metadata"] = {"tag": turn.tag, "mode": mode, "about": (about or turn).tag}
        path = f"/v1/conversations/{name}/messages"
        ahead = conversation.first_open
        if ahead and if_busy == "reject":
            self.expect(1, [409], caller, "POST", path, body)
            return turn
        if ahead and if_busy == "interrupt":
            self.model.cancel(ahead)
        turn.conversation = self.tenant.conversations[name] = conversation
        self.model.accept(turn)
        self.model.settle()
        headers = {"Idempotency-Key": turn.tag, "Accept": self.pick(["application/json", "text/event-stream"])}
        if ahead or not wait:
            path += "?wait=false"
            headers["Accept"] = "application/json"
        for _ in range(self.pick([1, 1, 1, 2])):
            self.expect(1, [200, 202], caller, "POST", path, body, headers)
        return turn

    @operation
    def talk(self):
        self.rarely(0.7)
        self.send("talk", *self.pick_place())

    @operation
    def ask_refund(self):
        self.send("refund", *self.pick_place())

    @operation
    def charge(self):
        self.rarely(0.5)
        self.send("charge", *self.pick_place(), self.pick(MODES))

    @operation
    def start_errand(self):
        self.rarely(0.5)
        self.send("errand", *self.pick_place(), self.pick(MODES))

    @operation
    def answer_form(self):
        """Also where the question is only a copy, or has been answered."""

        def was_asked(conversation):
            return conversation.form or any(turn.kind == "refund" for turn in conversation.turns[-1:])

        conversation = self.pick_conversation(was_asked)
        self.send("answer", conversation.name, conversation.user)

    @operation
    def upload(self):
        name, user = self.pick_place()
        part = f'Content-Disposition: form-data; name="file"; filename="{self.tenant.markers[user]}.txt"'
        body = f"--part\r\n{part}\r\n\r\nA note.\r\n--part--\r\n"
        headers = {"Content-Type": "multipart/form-data; boundary=part"}
        self.expect(1, [200], self.callers.tokens[user], "POST", f"/v1/conversations/{name}/files", body, headers)
        self.tenant.conversations.setdefault(name, Conversation(name, user))

    def fork_onto(self, source, name, count):
        self.touched.add(name)
        is_taken = name in self.tenant.conversations
        path, body = f"/v1/conversations/{source.name}/fork", {"id": name, "turn": count}
        self.expect(4, [409 if is_taken else 200], self.acting_for(source.user), "POST", path, body)
        if not is_taken:
            self.tenant.fork(source, name, count)

    @operation
    def fork(self):
        source = self.pick_conversation(lambda each: len(each.turns) > len(each.open_turns))
        empty = [each.name for each in self.tenant.conversations.values() if not each.turns]
        name = self.pick([*NAMES, *empty * 4])
        self.fork_onto(source, name, self.pick(at for at, t in enumerate(source.turns, 1) if t.status not in OPEN))

    @operation
    def fork_at_form(self):
        source = self.pick_conversation(lambda each: each.form)
        name = self.pick(name for name in (*NAMES, SPARE) if name not in self.tenant.conversations)
        self.fork_onto(source, name, source.turns.index(source.form) + 1)

    def reviewer_of(self, queue):
        return self.pick(caller for caller in self.callers.reviewers.values() if caller.queue == queue)

    def decide(self, promise, status, caller, review_id, decision, **fields):
        # With a comment of its own, no decision is a resend of another.
        body = {"decision": decision, "comment": self.campaign.serial(), **fields}
        self.expect(promise, [status], caller, "POST", f"/v1/reviews/{review_id}/decision", body)

    def pick_approval(self):
        work = self.pick_work(lambda each: each.is_decidable and each.review.queue != "operators")
        self.site.pages.append(Page(work.review.id, work.review.queue, work.review.revision))
        return work, work.review, self.reviewer_of(work.review.queue)

    @operation
    def approve(self):
        work, review, caller = self.pick_approval()
        is_repeat = caller.name in review.approvers
        self.decide(6, 409 if is_repeat else 200, caller, review.id, "approve", revision=review.revision)
        self.model.approve(work, caller.name, review.amount)

    @operation
    def approve_second(self):
        work = self.pick_work(lambda each: each.is_decidable and each.review.approvers)
        review = work.review
        name = self.pick(n for n, queue in REVIEWERS.items() if queue == review.queue and n not in review.approvers)
        self.decide(6, 200, self.callers.reviewers[name], review.id, "approve", revision=review.revision)
        self.model.approve(work, name, review.amount)

    @operation
    def edit(self):
        work, review, caller = self.pick_approval()
        amount = review.amount + self.dice.randint(1, 99)
        self.decide(6, 200, caller, review.id, "approve", revision=review.revision, edits={"amount": amount})
        self.model.approve(work, caller.name, amount)

    @operation
    def reject(self):
        self.rarely(0.3)
        work, review, caller = self.pick_approval()
        self.decide(6, 200, caller, review.id, "reject", revision=review.revision)
        self.model.close_review(work, "reject")

    @operation
    def decide_from_stale_page(self):
        """The values have changed since the page was read, or the review has closed or gone."""
        current = {work.review.id: work.review.revision for work in self.tenant.works if work.review}
        stale = [page for page in self.site.pages if current.get(page.review_id) != page.revision]
        page = self.pick([page for page in stale if page.review_id in current] or stale)
        body = {"decision": "approve", "comment": self.campaign.serial(), "revision": page.revision}
        statuses = [409] if page.review_id in current else [404, 409]
        self.expect(6, statuses, self.reviewer_of(page.queue), "POST", f"/v1/reviews/{page.review_id}/decision", body)

    @operation
    def decide_in_wrong_queue(self):
        review = self.pick_work(lambda each: each.review).review
        caller = self.pick(caller for caller in self.callers.reviewers.values() if caller.queue != review.queue)
        self.decide(4, 403, caller, review.id, "approve", revision=review.revision)

    @operation
    def settle_unknown(self):
        """The operator looks in the bank's books, and tells the truth."""
        work = self.pick_work(lambda each: each.is_decidable and each.review.queue == "operators")
        is_paid = work.payment_tag in self.books.paid
        verdict = "done" if is_paid else "retry" if work.status in OPEN else "failed"
        self.decide(2, 200, self.reviewer_of("operators"), work.review.id, verdict)
        self.model.close_review(work, verdict)

    @operation
    def cancel(self):
        self.rarely(0.5)
        work = self.pick_work(lambda each: each.status in OPEN and each.ends_when_cancelled)
        self.expect(7, [200], self.acting_for(work.user), "POST", f"/v1/runs/{work.id}/cancel")
        self.model.cancel(work)

    def set_paused(self, is_paused):
        runs = [run for run in self.tenant.runs if run.status in OPEN]
        target = self.pick(each for each in (*self.tenant.conversations.values(), *runs) if each.is_paused != is_paused)
        if isinstance(target, Conversation):
            self.touched.add(target.name)
            path = f"/v1/conversations/{target.name}"
        else:
            self.touch(target)
            path = f"/v1/runs/{target.id}"
        self.expect(7, [200], self.callers.admin, "POST", f"{path}/{'pause' if is_paused else 'resume'}")
        target.is_paused = is_paused

    @operation
    def pause(self):
        if any(conversation.is_paused for conversation in self.tenant.conversations.values()):
            raise Skip
        self.set_paused(True)

    @operation
    def resume(self):
        self.set_paused(False)

    @operation
    def retry(self):
        """Only failed work may be retried, and a turn only while it is the last."""
        has_failure = any(work.status == "failed" and work.kind != "power" for work in self.tenant.works)
        work = self.pick_work(lambda each: each.kind != "power" and (each.status == "failed") == has_failure)
        is_due = has_failure and (not work.conversation or work is work.conversation.turns[-1])
        self.expect(2, [200, 202] if is_due else [409], self.callers.admin, "POST", f"/v1/runs/{work.id}/retry")
        if is_due:
            self.model.retry(work)

    @operation
    def delete(self):
        self.rarely(0.7)
        conversation = self.pick_conversation()
        is_questioned = any(turn.review and turn.review.queue == "operators" for turn in conversation.turns)
        path = f"/v1/conversations/{conversation.name}"
        self.expect(1, [409 if is_questioned else 200], self.acting_for(conversation.user), "DELETE", path)
        if not is_questioned:
            del self.tenant.conversations[conversation.name]

    def rarely(self, share):
        if self.dice.random() > share:
            raise Skip

    @operation
    def erase(self):
        self.rarely(0.2)
        user = self.pick(USERS)
        self.touched.update(NAMES, [SPARE])
        self.expect(1, [200, 202], self.callers.admin, "DELETE", f"/v1/users/{user}")
        self.tenant.erase(user, f"mark{self.campaign.serial()}x")
        self.callers.ended.append(self.callers.tokens[user])
        self.callers.issue_token(user)

    @operation
    def revoke(self):
        name, key = self.pick((self.callers.backends | self.callers.reviewers).items())
        self.expect(1, [200], self.callers.admin, "DELETE", f"/v1/keys/{key.key_id}")
        self.callers.ended += [caller for caller in self.callers.living if caller.key_id == key.key_id]
        self.callers.issue(name)

    @operation
    def use_ended_credential(self):
        caller = self.pick(self.callers.ended)
        name, user = self.pick_place()
        body = {"content": "7", "user": caller.user or user}
        self.expect(4, [401], caller, "POST", f"/v1/conversations/{name}/messages", body)

    @operation
    def intrude(self):
        conversation = self.pick_conversation()
        caller = self.callers.tokens[self.pick(user for user in USERS if user != conversation.user)]
        requests = [("POST", "/messages", {"content": "7"}), ("POST", "/fork", {}), ("POST", "/cancel", None)]
        method, tail, body = self.pick([*requests, ("DELETE", "", None)])
        self.expect(4, [404], caller, method, f"/v1/conversations/{conversation.name}{tail}", body)

    @operation
    def read_conversation(self):
        conversation = self.pick_conversation()
        caller = self.pick([*self.callers.living, self.callers.tokens[conversation.user]])
        may = caller.user in (None, conversation.user) and caller.queue in (None, *conversation.queues)
        for tail in ("/messages", "/events?follow=false", self.pick(["", "/turns", "/files"])):
            self.expect(4, [200 if may else 404], caller, "GET", f"/v1/conversations/{conversation.name}{tail}")

    @operation
    def read_run(self):
        """Any credential of this tenant, about a run of either."""
        work = self.pick(work for site in self.sites for work in site.model.tenant.works)
        caller = self.pick(self.callers.living)
        may = work.tenant == caller.tenant and caller.user in (None, work.user)
        statuses = [404] if not may else [200, 404] if caller.queue else [200]
        self.expect(4, statuses, caller, "GET", f"/v1/runs/{work.id}")
        if caller.queue or caller is self.callers.admin:
            self.expect(4, statuses, caller, "GET", f"/v1/runs/{work.id}/timeline")

    @operation
    def read_lists(self):
        caller = self.pick(self.callers.living)
        is_staff = caller.queue or caller is self.callers.admin
        path = self.pick(["/v1/runs", "/v1/conversations", *(["/v1/reviews", "/v1/messages"] if is_staff else [])])
        self.expect(4, [200], caller, "GET", path)

    @operation
    def publish_version(self):
        self.rarely(0.3)
        edition = len(self.site.versions)
        text = (APP / "app.yaml").read_text().replace("edition-0", f"edition-{edition}")
        published = self.expect(3, [200], self.callers.admin, "POST", "/v1/versions", {"files": {"app.yaml": text}})
        self.site.versions[edition] = published["id"]
        self.tenant.edition = edition

    @operation
    def publish_message(self):
        self.rarely(0.3)
        caller = self.pick(self.callers.backends.values())
        run = self.new_work("errand", self.pick(USERS), caller, self.pick(MODES))
        data = {"tag": run.tag, "mode": run.mode}
        body = {"type": "errand.asked", "data": data, "user": run.user, "metadata": data}
        self.expect(1, [200], caller, "POST", "/v1/messages", body)
        self.model.accept(run)

    @operation
    def send_heavy_input(self):
        """A sum that would take a worker minutes, while another tenant takes a turn."""
        self.rarely(0.3)
        caller = self.pick(self.callers.tokens.values())
        run = self.new_work("power", caller.user, caller)
        body = {"flow": "power", "input": {"base": 3, "exponent": 999_999_999}, "metadata": {"tag": run.tag}}
        self.expect(1, [202], caller, "POST", "/v1/runs", body)
        self.model.accept(run)
        self.campaign.bystander.take_turn()

    @operation
    def kill_worker(self):
        """It dies after a payment and before its answer, and just after accepting a message."""
        known = self.tenant.conversations
        idle = [name for name in NAMES if name not in known or known[name].is_idle]
        if len(idle) < 2 or self.campaign.done < WARM_UP or not self.campaign.take("deaths"):
            raise Skip
        paying, talking = ((n, known[n].user if n in known else self.pick(USERS)) for n in self.dice.sample(idle, 2))
        payment = self.send("charge", *paying, "hang", wait=False)
        until(lambda: self.books.read() or payment.tag in self.books.paid)
        self.books.cut_off.add(self.send("talk", *talking, wait=False).tag)
        self.trail.append("The process is killed, and started again.")
        self.service.kill()
        self.service.start()
        self.check_everything()

    @operation
    def back_up(self):
        is_under_way = sum(work.status in OPEN for work in self.tenant.works) > 1
        is_wanted = not self.saved and self.campaign.done >= WARM_UP and self.campaign.has("restores")
        if not is_wanted or not is_under_way or not self.campaign.take("backups"):
            raise Skip
        self.trail.append("A backup is made.")
        self.saved = self.service.back_up(), [site.model.tenant.backup() for site in self.sites], self.steps

    @operation
    def restore(self):
        # Work must go on after the backup, for there to be anything that could be done twice.
        if not self.saved or self.is_restored or self.steps < self.saved[2] + 30 or not self.campaign.take("restores"):
            raise Skip
        folder, tenants, _ = self.saved
        self.is_restored = True
        self.trail.append("The backup is restored.")
        self.service.restore(folder)
        for site, tenant in zip(self.sites, tenants, strict=True):
            site.model.tenant = tenant
            site.pages = []
            site.callers.ended += site.callers.living
            site.callers.issue_all()
            self.books.cut_off |= {work.tag for work in tenant.works if work.status in (*OPEN, "failed")}
        self.check_everything()
