"""The `guards:` of a role."""

from typing import Annotated, Literal, Self

import regex  # type: ignore[import-untyped]
from pydantic import Field, field_validator, model_validator

from perdure.spec.scalars import Name, Spec
from perdure.spec.wording import Wording

_KINDS = ("pattern", "intents", "judge", "tool")


class Guard(Spec):
    """One check on a text. It has exactly one of `pattern`, `intents`, `judge` and `tool`."""

    name: Name | None = None
    """What it is called where a trip is recorded. By default it is its kind and its place in the list."""
    pattern: str | None = Field(None, min_length=1)
    """A regular expression. The guard trips if it is found in the text, in any letter case."""
    intents: str | None = None
    """The name of a classifier under `intents`. The guard trips if it finds one of those in `block`."""
    block: list[str] = []
    """The intents that trip it. `out_of_scope` stands for a text that has none."""
    judge: str | None = Field(None, min_length=1)
    """A rule in plain words. The guard trips if a model finds that the text breaks it."""
    model: str = "default"
    """The entry under `models` that judges."""
    tool: str | None = None
    """The name of a `read` tool that takes `text`, and returns what is wrong with it, or None."""
    then: Literal["reply", "retry", "handover"] = "reply"
    """What a trip leads to: the fixed `reply`; another try by the model, up to the role's `max_repairs`, and then that
    reply; or a request for a person. `retry` is for output only.
    """
    reply: Annotated[Wording, Field(min_length=1)] = {
        "en": "I am sorry, I cannot help with that here.",
        "zh": "抱歉，这个问题我无法在这里为您处理。",
    }
    """What the customer is told instead: a text, or a text for each locale."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            regex.compile(pattern or "")
        except regex.error as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"a guard needs exactly one of these keys: {', '.join(_KINDS)}")
        if bool(self.intents) != bool(self.block):
            raise ValueError("`intents` and `block` go together")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind) is not None)


class Guards(Spec):
    """Checks on what a role is told, and on what it says. In each list, the first to trip decides."""

    input: list[Guard] = []
    """They check the message, or a run's values, before the model is called."""
    output: list[Guard] = []
    """They check what the model says, before anyone is shown it."""
