"""A typed client of the HTTP API. It imports none of the server."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import quote, urlencode

from perdure.client.connection import ApiError, Connection, Dropped
from perdure.spec.data.replies import Turn
from perdure.spec.data.replies.conversations import StoredMessage
from perdure.spec.data.replies.files import FileView
from perdure.spec.data.replies.knowledge import Passage
from perdure.spec.data.replies.memory import RecordView
from perdure.spec.data.replies.reviews import ReviewView
from perdure.spec.data.replies.runs import RunDetail
from perdure.spec.errors import Fault

__all__ = ["ApiError", "Client", "Dropped", "Event", "RunDetail", "Turn"]

# Each has `type`, `seq` and `turn_id`, and the fields of its type.
Event = dict[str, Any]
Content = str | list[dict[str, Any]]
_AT_REST = ("turn.completed", "turn.failed", "turn.cancelled", "turn.waiting", "turn.queued", "turn.delayed")


def _path(*parts: str) -> str:
    return "/".join(["/v1", *(quote(part, safe="") for part in parts)])


class Client(Connection):
    """`call` and `pages` reach every route that has no method here. Keywords are the fields of a route's body."""

    def say(self, conversation: str, content: Content, **fields: Any) -> Turn:
        """The turn, once it ends or waits."""
        return cast(Turn, self.once(_path("conversations", conversation, "messages"), {"content": content, **fields}))

    def stream(
        self, conversation: str, content: Content, through_waits: bool = False, **fields: Any
    ) -> Iterator[Event]:
        """The turn's events and the conversation's notices, each once, through dropped connections and restarts."""
        turn_id = None
        endings = _AT_REST[:3] if through_waits else _AT_REST
        for event in self.send_and_follow(_path("conversations", conversation), {"content": content, **fields}):
            turn_id = turn_id or event["turn_id"]
            own = event["turn_id"] == turn_id
            if own or event["type"] == "notice":
                yield event
            if own and event["type"] in endings:
                return

    def events(self, conversation: str, after: int = 0) -> Iterator[Event]:
        """All of the conversation's, without end."""
        return self.follow(_path("conversations", conversation), after)

    def messages(self, conversation: str) -> Iterator[StoredMessage]:
        return cast(Iterator[StoredMessage], self.pages(f"{_path('conversations', conversation, 'messages')}?"))

    def cancel(self, conversation: str) -> Turn:
        return cast(Turn, self.once(_path("conversations", conversation, "cancel"), None))

    def run(self, flow: str, input: Any = None, wait: bool = True, **fields: Any) -> RunDetail:
        body = {"flow": flow, "input": {} if input is None else input, **fields}
        return cast(RunDetail, self.once(f"/v1/runs?wait={wait}", body))

    def get_run(self, id: str) -> RunDetail:
        return cast(RunDetail, self.call("GET", _path("runs", id)))

    def reviews(self, status: str = "open", **filters: str) -> Iterator[ReviewView]:
        return cast(Iterator[ReviewView], self.pages(f"/v1/reviews?{urlencode({'status': status, **filters})}"))

    def decide(
        self, review: str, decision: Literal["approve", "reject", "defer", "done", "retry", "failed"], **fields: Any
    ) -> ReviewView:
        return cast(ReviewView, self.once(_path("reviews", review, "decision"), {"decision": decision, **fields}))

    def upload(self, file: str | Path, user: str | None = None) -> FileView:
        try:
            part = ("file", (Path(file).name, Path(file).read_bytes()))
        except OSError as error:
            raise Fault("bad_input", f"{file} cannot be read: {error.strerror}.") from None
        return cast(FileView, self.send_form("/v1/files", [part], {"user": user} if user else {}))

    def search(self, query: str, **fields: Any) -> list[Passage]:
        return cast(list[Passage], self.call("POST", "/v1/rag/search", {"query": query, **fields})["results"])

    def remember(self, schema: str, data: dict[str, Any], **whose: str) -> RecordView:
        return cast(RecordView, self.once(_path("memory", schema), {"data": data, **whose}))

    def recall(self, schema: str, query: str = "", **fields: Any) -> list[RecordView]:
        return cast(
            list[RecordView], self.call("POST", _path("memory", schema, "search"), {"query": query, **fields})["data"]
        )
