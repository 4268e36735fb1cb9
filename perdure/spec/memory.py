"""What an app remembers: schemas of records, entities of a conversation, and a role's window."""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from perdure.spec.nodes import SchemaRef
from perdure.spec.scalars import Duration, Level, Spec
from perdure.spec.values import Json

MemoryScope = Literal["user", "role", "tenant"]
VersionedName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*_v[0-9]{1,4}$", max_length=50)]
MAX_RECALLED = 100


class Migration(Spec):
    """How `perdure migrate` copies the records of an earlier schema into this one."""

    source: str = Field(alias="from")
    """The earlier schema's name, such as `preference_v1`."""
    with_: Json | str = Field("{{ old }}", alias="with")
    """The new record's fields, as templates that see the earlier record's as `old`. By default they are unchanged."""


class MemorySchema(Spec):
    """A kind of record that outlasts a conversation."""

    description: str = ""
    """What the records hold. A model reads this in the description of the tool that writes them."""
    scope: MemoryScope = "user"
    """Who shares the records: one `user`, one `role`, or the whole `tenant`."""
    schema_: SchemaRef = Field(alias="schema")
    """What a record must fit: a JSON Schema, or the name of a Pydantic model in tools.py, whose validators then run on
    every write.
    """
    key: list[str] = []
    """The fields that identify a record. A new record with the same values replaces the old one, whatever their letter
    case and spacing.
    """
    index: list[str] = []
    """The fields, beside those of `key`, that a `filter` may name."""
    meaning: list[str] = []
    """The fields whose text is compared with a query. By default all are."""
    rules: dict[str, str] = {}
    """For each field, a condition on the record's fields that a write must meet, as in `{score: "score >= 0"}`."""
    expires: Duration | None = None
    """How long a record lasts before it is deleted, with its history. By default it lasts for ever."""
    top_k: int = Field(8, ge=1, le=MAX_RECALLED)
    """How many records are recalled at a time."""
    permission_level: Level = 0
    """The lowest permission level that may read or write the records."""
    migrate: Migration | None = None
    """How to copy in the records of an earlier version of this schema."""

    @property
    def filterable(self) -> list[str]:
        return list(dict.fromkeys([*self.key, *self.index]))


# Roles' corrected decisions. No schema of an app can have this name, which has no version.
CASES = "corrected_cases"
CASE_SCHEMA = MemorySchema.model_construct(
    schema_={"type": "object"}, key=["decision"], index=["role"], meaning=["input"], top_k=3
)


class Entity(Spec):
    """A value that is picked out of a conversation, by `pattern` or else by `model`, and given to every later
    prompt.
    """

    description: str = ""
    """What the value is, for the model that looks for it."""
    pattern: str | None = None
    """A regular expression that finds the value in each message as it arrives. It may mark it with a group."""
    model: str = "default"
    """The entry under `models` that reads each turn after it ends, if there is no `pattern`."""
    choices: list[str] = []
    """The values that the model may pick from. If there are none, the value must have been written in the turn."""
    min_confidence: float = Field(0.8, ge=0, le=1)
    """The model's value is kept only if it states at least this confidence."""


class Window(Spec):
    """How much of the earlier turns a role is shown. The model's own window also bounds it."""

    turns: int | None = Field(None, ge=1)
    """The most earlier turns to show. By default, as many as fit."""
    tokens: int | None = Field(None, ge=100)
    """The most tokens of earlier turns to show. By default, as many as fit."""
    summary: bool | str = True
    """The entry under `models` that sums up the turns which no longer fit. True uses the role's own model, and false
    leaves those turns out with no summary.
    """


def record_shape(data: Any) -> Json:
    fields = {"id": {"type": "string"}, "data": data, "score": {"type": ["number", "null"]}, "source": {}}
    return {"type": "object", "properties": fields | {"created_at": {"type": "number"}}}
