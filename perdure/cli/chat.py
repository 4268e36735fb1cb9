"""`perdure chat`: a streaming client for the terminal."""

import re
import secrets
import sys
import threading
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

from perdure.client import Client
from perdure.spec.data.replies.reviews import ReviewView
from perdure.spec.data.reviews import DECISIONS
from perdure.spec.errors import Fault
from perdure.spec.values import Json, decode, dumps

console = Console(soft_wrap=True, highlight=False, markup=False, emoji=False)
notes = Console(stderr=True, soft_wrap=True, highlight=False, markup=False, emoji=False, style="dim")


def printable(text: str) -> str:
    """Without control characters, so that no reply can drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def describe_reviews(client: Client, run_id: str) -> list[ReviewView]:
    """Prints the run's open reviews, and returns them. A key that cannot review gets none."""
    try:
        found = list(client.reviews(run_id=run_id))
    except Fault:
        found = []
    for review in found:
        subject = f"{review['tool'] or review['node']} {dumps(review['values'])}"
        notes.print(printable(f"Waiting for {review['queue']} to decide review {review['id']}: {subject}"))
    if not found:
        notes.print("Waiting.")
    return found


class Chat:
    def __init__(self, client: Client, conversation: str | None, user: str, locale: str | None) -> None:
        self._client = client
        self._name = conversation or f"chat-{secrets.token_hex(3)}"
        self._fields = {"user": user, "locale": locale}
        self._mid_line = False
        self._told = 0
        # The turns that were left waiting, and a message that was typed in place of a decision.
        self._left: set[str] = set()
        self._typed = ""
        self._telling = threading.Lock()
        self._listener = threading.Thread(target=self._listen, daemon=True)

    def run(self, message: str | None) -> None:
        if message is not None:
            sys.exit(0 if self._turn(message, stay=False) else 1)
        self._client.call("GET", "/healthz")
        notes.print(f"Conversation {self._name}, as user {self._fields['user']}. Ctrl-D leaves.")
        try:
            while True:
                text = self._typed or console.input(Text("\nyou> ", "bold") if sys.stdin.isatty() else "")
                self._typed = ""
                if text.strip():
                    self._interruptible_turn(text)
                    if self._listener.ident is None:
                        self._listener.start()
        except (EOFError, KeyboardInterrupt):
            notes.print(f"\nResume with: perdure chat --conversation {self._name}")

    def _interruptible_turn(self, text: str) -> None:
        try:
            self._turn(text, stay=sys.stdin.isatty())
        except KeyboardInterrupt:
            self._note(f"The turn is {self._client.cancel(self._name)['status']}.")

    def _turn(self, text: str, stay: bool) -> bool:
        """False if the turn failed. With `stay`, it follows the turn through its waits."""
        for event in self._client.stream(self._name, self._content(text), stay, **self._fields):
            self._told = self._told or event["seq"]
            match event["type"]:
                case "notice":
                    self._tell(event["seq"], event["content"])
                case "delta":
                    console.print(printable(event["text"]), end="")
                    self._mid_line = True
                case "reset":
                    self._end_line()
                case "tool.called":
                    self._note(f"{event['name']} {dumps(event['arguments'])}")
                case "turn.waiting" | "turn.queued" | "turn.delayed":
                    self._left.add(event["turn_id"])
                    if not self._held(event, stay):
                        return True
                    self._left.discard(event["turn_id"])
                case "turn.completed" | "turn.failed" | "turn.cancelled":
                    return self._ended(event)
        return False

    def _content(self, text: str) -> str | list[Json]:
        blocks = []
        words = []
        for word in text.split(" "):
            if word.startswith("@") and (path := Path(word[1:]).expanduser()).is_file():
                file = self._client.upload(path, self._fields["user"])
                blocks.append(
                    {"type": "image" if file["media_type"].startswith("image/") else "file", "file": file["id"]}
                )
            else:
                words.append(word)
        said = " ".join(words).strip()
        return [*([{"type": "text", "text": said}] if said else []), *blocks] if blocks else text

    def _tell(self, seq: int, text: str) -> None:
        with self._telling:
            if seq > self._told:
                self._told = seq
                console.print(printable(f"\n{text}"))

    def _listen(self) -> None:
        """Prints what is said between turns, such as the outcome of a background flow or of a turn that waited."""
        with suppress(Fault):
            for event in self._client.events(self._name, self._told):
                if event["type"] == "notice":
                    self._tell(event["seq"], event["content"])
                elif event["type"] == "turn.completed" and event["turn_id"] in self._left and event["reply"]:
                    self._tell(event["seq"], event["reply"]["content"])

    def _held(self, turn: Json, stay: bool) -> bool:
        """Whether to go on following the turn. One that waits for someone else is left, so that the user can write."""
        self._end_line()
        if turn["type"] != "turn.waiting":
            self._note(turn["error"]["message"] if turn["error"] else "Queued behind a turn that waits.")
            return stay
        reviews = describe_reviews(self._client, turn["id"])
        for review in reviews if stay else ():
            words = DECISIONS[review["kind"]]
            typed = console.input(f"As the reviewer, {' / '.join(words)}; or write on as the user: ").strip()
            chosen = [word for word in words if typed and word.startswith(typed.lower())]
            if not chosen:
                self._typed = typed
                return False
            self._decide(review, chosen[0])
        return stay and (bool(reviews) or "notice" not in turn)

    def _decide(self, review: ReviewView, word: str) -> None:
        decision = {"decision": word, "revision": review["revision"]}
        if word == "done" and review["json_schema"]:
            with suppress(ValueError):  # The server then says what it needs.
                decision["result"] = decode(console.input("The tool's result, as JSON: "))
        try:
            self._client.call("POST", f"/v1/reviews/{review['id']}/decision", decision)
        except Fault as refusal:
            self._note(refusal.message)

    def _ended(self, turn: Json) -> bool:
        self._end_line()
        for citation in turn["reply"]["citations"] if turn["reply"] else ():
            self._note(" > ".join(filter(None, (f"[{citation['number']}] {citation['source']}", citation["heading"]))))
        if turn["status"] != "completed":
            self._note(f"The turn {turn['status']}: {turn['error']['message']}" if turn["error"] else "Cancelled.")
        return bool(turn["status"] == "completed")

    def _end_line(self) -> None:
        if self._mid_line:
            console.print()
        self._mid_line = False

    def _note(self, text: str) -> None:
        self._end_line()
        notes.print(printable(text))
