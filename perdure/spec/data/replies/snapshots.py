"""Replies about snapshots."""

from typing import Annotated

from perdure.spec.data.replies import Closed, Doc, Number
from perdure.spec.memory import MemoryScope
from perdure.spec.values import Json


class SnapshotView(Closed):
    id: str
    name: str
    scope: MemoryScope
    subject: Annotated[str, Doc("The user or the role.")]
    revision: int
    conversation_id: str | None
    by: str
    created_at: Number


class Change(Closed):
    id: str
    schema: str
    before: Json | None
    after: Json | None
