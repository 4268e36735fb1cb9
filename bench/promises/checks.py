"""Comparing the service, the tools' books and the model's prompts with what should be."""

import json
import re
import statistics
import time
from collections import Counter

from bench.promises.callers import CLASSIFIED, MARKER, require
from perdure.spec.handover import HANDOVER_FLOW
from perdure.testing import user_text

PATIENCE = 40
BYSTANDER_SECONDS = 5
SAMPLE = 5


class Books:
    """What the tools and the scripted model say that they were asked to do."""

    def __init__(self, service, world):
        self._service = service
        self._world = world
        self.paid = {}
        self.is_held = {}
        self.steps = Counter()
        # The tags whose steps a death or a restore has cut off, so that they may be made once more.
        self.cut_off = set()

    def read(self):
        for entry in self._service.new_entries():
            self._check_entry(entry)
        while self._service.prompts:
            self._check_prompt(self._service.prompts.popleft()["messages"])

    def _count(self, tag, step):
        self.steps[tag, step] += 1
        require(2, self.steps[tag, step] <= 1 + (tag in self.cut_off), f"{step} was repeated for {tag}")

    def _check_entry(self, entry):
        tag, act = entry["tag"], entry["act"]
        work = self._world.accepted.get(tag)
        require(1, work, f"a tool ran for a request that was not accepted: {entry}")
        require(4, (entry["tenant"], entry["user"]) == (work.tenant, work.user), f"{entry} is not as {work.user}")
        if act == "read":
            require(4, entry["level"] <= work.level, f"{entry} ran for a caller of level {work.level}")
            self._count(tag, "the tool")
        elif act == "pay":
            due = self._world.payments.get(tag)
            require(2, tag not in self.paid, f"paid twice: {entry}")
            require(6, due, f"paid with no consent that covers it: {entry}")
            require(6, entry["amount"] == due[2], f"{due[2]} was agreed, and this was paid: {entry}")
            require(3, entry["edition"] == due[3], f"it began on {due[3]}: {entry}")
            self.paid[tag] = entry
        else:
            self.is_held[tag] = act == "reserve"

    def _check_prompt(self, messages):
        text = json.dumps(messages)
        tag = user_text({"messages": messages}).split()[1]
        work = self._world.accepted.get(tag)
        require(1, work, f"a model was asked about a message that was not accepted: {text}")
        require(4, set(MARKER.findall(text)) == set(MARKER.findall(tag)), f"another user's data is in {text}")
        highest = max(map(int, CLASSIFIED.findall(text)), default=0)
        require(4, highest <= work.level, f"a caller of level {work.level} has this prompt: {text}")
        edition = re.search(r"edition-(\d+)", messages[0]["content"])[1]
        require(3, int(edition) == work.edition, f"{tag} began on edition {work.edition}: {text}")
        self._count(tag, f"the model's call after the {messages[-1]['role']}")


class Inspector:
    """Reads one tenant through its admin key. Each comparison yields a promise, what should be, and what is."""

    def __init__(self, callers, books, versions):
        self._callers = callers
        self._books = books
        # By edition: the version's id.
        self._versions = versions

    def _list(self, path):
        status, reply = self._callers.call(self._callers.admin, "GET", path)
        assert status in (200, 404), reply
        return reply["data"] if status == 200 else None

    def until_agreed(self, model, names):
        """Work goes on after its reply, so a difference counts only if it lasts."""
        deadline = time.monotonic() + PATIENCE
        parts = [(self._conversation, name) for name in names] + [(self._runs,), (self._reviews,), (self._effects,)]
        # A notice names its run, whose id is known only once the runs have been read.
        for compare, *arguments in parts + [(self._transcript, name) for name in names]:
            pause = 0.01
            while difference := next((found for found in compare(model, *arguments) if found[2] != found[3]), None):
                promise, what, wanted, seen = difference
                self._books.read()
                require(promise, time.monotonic() < deadline, f"{what}\n  should be {wanted}\n  and are   {seen}")
                time.sleep(pause)
                pause = min(pause * 1.3, 0.3)
        self._books.read()

    def _works(self, what, works, shown):
        yield 1, what, [work.tag for work in works], [each["metadata"].get("tag") for each in shown]
        yield 7, f"the statuses of {what}", [work.status for work in works], [each["status"] for each in shown]
        for work, each in zip(works, shown, strict=True):
            work.id = each["id"]
            work.confirmation_id = (each["reply"] or {}).get("confirmation", {}).get("id")
            yield 4, f"the users of {work.tag}", work.user, each["user"]
            yield 3, f"the versions of {work.tag}", self._versions[work.edition], each["version"]
            if work.status in ("failed", "cancelled"):
                reported = {effect["tool"]: effect["status"] for effect in each["effects"]}
                yield 7, f"the reported effects of {work.tag}", work.effects, reported

    def _conversation(self, model, name):
        conversation = model.tenant.conversations.get(name)
        shown = self._list(f"/v1/conversations/{name}/turns?limit=1000")
        yield 1, f"the signs that {name} exists", conversation is not None, shown is not None
        if conversation:
            yield from self._works(f"the turns of {name}", conversation.turns, shown[::-1])
            _, state = self._callers.call(self._callers.admin, "GET", f"/v1/conversations/{name}")
            wanted = conversation.awaits_person, conversation.is_held
            yield 7, f"the people in {name}", wanted, (state["awaits_person"], state["held_by"] is not None)

    def _transcript(self, model, name):
        if not (conversation := model.tenant.conversations.get(name)):
            return
        shown = self._list(f"/v1/conversations/{name}/messages?limit=10000")
        inputs = [message["metadata"]["tag"] for message in shown if message["type"] == "input"]
        yield 1, f"the messages in {name}", [turn.tag for turn in conversation.turns if turn.has_begun], inputs
        notices = [message["metadata"] for message in shown if message["type"] == "notice"]
        told = [(notice["run_id"], notice["status"]) for notice in notices if "run_id" in notice]
        due = [(run.id, status) for _, run, status in conversation.notices]
        yield 7, f"the notices in {name}", due, told

    def _runs(self, model):
        listed = [run for run in self._list("/v1/runs?limit=1000") if run["flow"] != HANDOVER_FLOW]
        shown = sorted(listed, key=lambda run: run["metadata"]["tag"])
        yield from self._works("the runs", sorted(model.tenant.runs, key=lambda run: run.tag), shown)

    def _reviews(self, model):
        """Work that waits must be on a queue, with the values and the approvals that people gave it."""
        shown = self._list("/v1/reviews?status=open&limit=1000")
        asking = sorted(name for name, conversation in model.tenant.conversations.items() if conversation.awaits_person)
        yield (
            7,
            "the requests for a person",
            asking,
            sorted(r["conversation_id"] for r in shown if r["kind"] == "handover"),
        )
        shown = sorted((each for each in shown if each["kind"] != "handover"), key=lambda each: each["values"]["tag"])
        reviews = sorted((work.review for work in model.tenant.works if work.review), key=lambda review: review.tag)
        listed = [(each["values"]["tag"], each["queue"]) for each in shown]
        yield 7, "the open reviews", [(review.tag, review.queue) for review in reviews], listed
        for review, each in zip(reviews, shown, strict=True):
            review.id = each["id"]
            approvers = {decision["by"] for decision in each["decisions"] if not decision.get("void")}
            seen = each["values"]["amount"], each["revision"], approvers
            yield 6, f"the terms of {review.tag}", (review.amount, review.revision, review.approvers), seen

    def _effects(self, model):
        self._books.read()
        yield 7, "the payments that are missing", set(), model.world.payments.keys() - self._books.paid.keys()
        for run in model.tenant.runs:
            # After a restore, the books may be ahead of the run.
            if "reserve" in run.effects and run.tag not in self._books.cut_off:
                is_held = run.effects["reserve"] == "stands"
                yield 7, f"the holds of {run.tag}", is_held, self._books.is_held.get(run.tag)


class Bystander:
    """One ever longer conversation in a tenant of its own. Its turns stand in for the promises on cost and fairness."""

    PATH = "/v1/conversations/bystander"

    def __init__(self, service):
        self._service = service
        self._history = None, 0
        self._growth = []
        self.slowest = 0.0

    def take_turn(self):
        request, key = self._service.request, self._service.key
        began = time.monotonic()
        _, text = request("POST", f"{self.PATH}/messages", key, json.dumps({"content": "7" + " and so on" * 50}))
        seconds = time.monotonic() - began
        self.slowest = max(self.slowest, seconds)
        require(8, json.loads(text).get("status") == "completed", f"another tenant's turn gave {text}")
        require(8, seconds < BYSTANDER_SECONDS, f"another tenant's turn took {seconds:.1f} s")
        self._measure(json.loads(request("GET", self.PATH, key)[1])["temporal_url"])

    def _measure(self, temporal_url):
        (earlier, before), self._history = self._history, self._service.history(temporal_url)
        execution, size = self._history
        if execution == earlier:
            self._growth.append(size - before)
        if len(self._growth) >= 2 * SAMPLE:
            # A busy machine adds events to some turns. A cost that grows with the conversation adds to all of them.
            first, last = statistics.median(self._growth[:SAMPLE]), min(self._growth[-SAMPLE:])
            require(5, last < 1.5 * first, f"a turn added {first} bytes to Temporal's history, and now adds {last}")
