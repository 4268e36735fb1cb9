"""A form as it stands, and what one message does to it."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from perdure.forms.fields import Field
from perdure.spec.schemas import fields_of
from perdure.spec.values import Json


@dataclass
class Form:
    schema: Json
    values: Json
    # The field that was just asked for. None before the first question.
    asked: str | None
    today: date
    question: str = ""
    # The last answer was refused, so "sorry, I meant 8" is another try at it and corrects nothing earlier.
    is_retry: bool = False

    @cached_property
    def fields(self) -> dict[str, Field]:
        return {
            name: Field(name, schema, self.question if name == self.asked else "")
            for name, schema in fields_of(self.schema).items()
        }

    @property
    def asked_field(self) -> Field | None:
        return self.fields.get(self.asked or "")

    @property
    def answered(self) -> list[Field]:
        """The fields that a correction could be about."""
        return [each for name, each in self.fields.items() if name in self.values and name != self.asked]


@dataclass
class Reading:
    values: Json = field(default_factory=dict)
    # The fields to ask for again, each with a cause that `questions.complaint` words.
    unclear: dict[str, str] = field(default_factory=dict)
    aside: bool = False
    dropped: bool = False
    # The rules accounted for the whole message, so a model could add nothing.
    plain: bool = False
