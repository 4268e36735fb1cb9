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
    source: str = Field(alias="from")
    # Sees the record's data as `old`. With none, the data is taken as it is.
    with_: Json | str = Field("{{ old }}", alias="with")


class MemorySchema(Spec):
    description: str = ""
    scope: MemoryScope = "user"
    schema_: SchemaRef = Field(alias="schema")
    key: list[str] = []
    index: list[str] = []
    # The fields that recall compares by meaning. With none, all.
    meaning: list[str] = []
    # For each field, a condition on the record's fields that must hold.
    rules: dict[str, str] = {}
    expires: Duration | None = None
    top_k: int = Field(8, ge=1, le=MAX_RECALLED)
    permission_level: Level = 0
    migrate: Migration | None = None

    @property
    def filterable(self) -> list[str]:
        return list(dict.fromkeys([*self.key, *self.index]))


# Roles' corrected decisions. No schema of an app can have this name, which has no version.
CASES = "corrected_cases"
CASE_SCHEMA = MemorySchema.model_construct(
    schema_={"type": "object"}, key=["decision"], index=["role"], meaning=["input"], top_k=3
)


class Entity(Spec):
    """Found by `pattern`, or else by `model`."""

    description: str = ""
    pattern: str | None = None
    model: str = "default"
    choices: list[str] = []
    min_confidence: float = Field(0.8, ge=0, le=1)


class Window(Spec):
    """How much of the earlier turns a role is shown. The model's own window also bounds it."""

    turns: int | None = Field(None, ge=1)
    tokens: int | None = Field(None, ge=100)
    # The model that sums up what falls outside. True is the role's own.
    summary: bool | str = True


def record_shape(data: Any) -> Json:
    fields = {"id": {"type": "string"}, "data": data, "score": {"type": ["number", "null"]}, "source": {}}
    return {"type": "object", "properties": fields | {"created_at": {"type": "number"}}}
