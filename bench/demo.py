"""The share of messages to which the demo shop gives a good reply, with no model.

python -m bench.demo FILE [--show]

Each line of the file is one conversation, which begins with a shop that has made no refund. Its customer has A1001 (an
enamel kettle, $39.90, shipped), A1002 (an espresso machine, $249) and A1003 (a stand mixer, $389.50), both delivered.

    {"messages": [{"say": "refnd pls", "has": ["A1001", "A1002"]},
                  {"say": "the kettle", "has": [["kettle", "A1001"]], "confirmation": true},
                  {"say": "yes", "lacks": ["which"], "refund": "A1001"}]}

A reply is good if its turn did not fail, and it meets all of its message's labels:

say            The customer's message.
has            Phrases that must all appear, in any letter case. An inner list is met by any one of its phrases.
lacks          Phrases that must not appear.
cites          The end of a cited source's path, such as "en/returns.md", or a list of those that must all be cited.
confirmation   Whether the reply asks the customer to confirm a call.
review         Whether a supervisor's review opens.
handover       Whether a request for a person opens.
refund         Whether money is paid back.

The last four are false if they are left out. True requires the result, and null allows it. For all but `handover`, an
order's number requires the result for that order, and a number in a list, as ["A1001"], allows it for that order only.
A conversation may name another `user` than "demo". `--show` prints the good replies too.
"""

import argparse
import json
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel, ConfigDict, StrictBool, ValidationError

from perdure.cli.examples import DEMO
from perdure.testing import serve, until

Expected = StrictBool | str | list[str] | None
RESULTS = ("confirmation", "review", "handover", "refund")


class Labelled(BaseModel):
    model_config = ConfigDict(extra="forbid")

    say: str
    has: list[str | list[str]] = []
    lacks: list[str] = []
    cites: str | list[str] = []
    confirmation: Expected = False
    review: Expected = False
    handover: StrictBool | None = False
    refund: Expected = False


class Conversation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: str = "demo"
    messages: list[Labelled]


class Observed(BaseModel):
    status: str
    text: str
    sources: list[str]
    # For each of `RESULTS`, what each new one is about: an order's number, or a queue.
    results: dict[str, list[str]]


def read(path):
    conversations = []
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        try:
            conversations += [Conversation.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise SystemExit(f"{path}:{number}: {error}") from None
    return conversations


def listed(value):
    return [value] if isinstance(value, str) else value


def is_as_expected(expected, found):
    match expected:
        case None:
            return True
        case bool():
            return bool(found) == expected
        case str():
            return found == [expected]
    return set(found) <= set(expected)


def faults(label, seen):
    text = seen.text.casefold()
    if seen.status not in ("completed", "waiting"):
        yield f"the turn is {seen.status}"
    if not text and seen.status != "waiting":
        yield "nothing was said"
    yield from (f"lacks {each}" for each in label.has if not any(one.casefold() in text for one in listed(each)))
    yield from (f"has {phrase!r}" for phrase in label.lacks if phrase.casefold() in text)
    yield from (f"does not cite {end}" for end in listed(label.cites) if not any(s.endswith(end) for s in seen.sources))
    for name in RESULTS:
        if not is_as_expected(getattr(label, name), seen.results[name]):
            yield f"{name}: wanted {getattr(label, name)}, got {seen.results[name] or None}"


class Customer:
    """Holds one conversation, and notes what each message brings about."""

    def __init__(self, app, name, user):
        self._app = app
        self._name = name
        self._user = user
        self._known = {review["id"] for review in self._reviews()}
        self._heard = 0
        self._paid = 0
        self._was_awaiting = False
        self._shop("DELETE FROM refunds")

    def _shop(self, query):
        with closing(sqlite3.connect(self._app.stack.services.settings.data_dir / "app" / "shop.db")) as shop, shop:
            return shop.execute(query).fetchall()

    def _reviews(self):
        return self._app.get("/v1/reviews", status="open", kind="approval")["data"]

    def _at_rest(self):
        """A message may lead to a further turn."""
        runs = self._app.get(f"/v1/conversations/{self._name}/turns")["data"]
        is_blocked = any(run["status"] == "waiting" for run in runs)
        return not any(run["status"] == "running" or (run["status"] == "queued" and not is_blocked) for run in runs)

    def say(self, text):
        path = f"/v1/conversations/{self._name}"
        turn = self._app.say(self._name, text, user=self._user)
        until(self._at_rest)
        messages = self._app.get(f"{path}/messages", limit=10_000)["data"]
        said = [message for message in messages[self._heard :] if message["type"] in ("reply", "notice")]
        reviews = [review for review in self._reviews() if review["id"] not in self._known]
        refunds = [order for (order,) in self._shop("SELECT order_id FROM refunds ORDER BY id")]
        is_awaiting = self._app.get(path)["awaits_person"]
        results = {
            "confirmation": [m["confirmation"]["arguments"]["order_id"] for m in said if m.get("confirmation")],
            "review": [review["values"]["order_id"] for review in reviews if review["kind"] == "approval"],
            "handover": ["support"] if is_awaiting and not self._was_awaiting else [],
            "refund": refunds[self._paid :],
        }
        self._heard = len(messages)
        self._known |= {review["id"] for review in reviews}
        self._paid = len(refunds)
        self._was_awaiting = is_awaiting
        return Observed(
            status=self._app.get(f"/v1/runs/{turn['id']}")["status"],
            text="\n".join(message["content"] for message in said),
            sources=[citation["source"] for message in said for citation in message.get("citations") or ()],
            results=results,
        )

    def leave(self):
        """So that the next conversation finds no refund waiting."""
        for review in self._reviews():
            if review["kind"] == "approval":
                self._app.decide(review, "reject")


def play(app, conversations):
    """For each message: its conversation's number, its label, what came of it, and what is wrong with that."""
    for number, conversation in enumerate(conversations, 1):
        customer = Customer(app, uuid.uuid4().hex, conversation.user)
        for label in conversation.messages:
            seen = customer.say(label.say)
            yield number, label, seen, list(faults(label, seen))
        customer.leave()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    conversations = read(options.file)
    verdicts = []
    with serve(DEMO) as app:
        for number, label, seen, wrong in play(app, conversations):
            verdicts.append(not wrong)
            if wrong or options.show:
                print(f"{'BAD ' if wrong else 'good'} {number}: {label.say}")
                print(
                    f"     {json.dumps(seen.text, ensure_ascii=False)}", *(f"     - {each}" for each in wrong), sep="\n"
                )
    print(f"{sum(verdicts)} of {len(verdicts)} replies are good: {sum(verdicts) / max(1, len(verdicts)):.1%}")


if __name__ == "__main__":
    main()
