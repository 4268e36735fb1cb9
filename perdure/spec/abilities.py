"""What a role can be given beyond its tools, and how roles' messages are bounded."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints

from perdure.spec.scalars import Duration, Name, Spec
from perdure.spec.tools import Terms, as_terms

MESSAGE_TYPE = r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$"
MessageType = Annotated[str, StringConstraints(pattern=MESSAGE_TYPE, max_length=100)]
TypePattern = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.*-]+$", max_length=100)]
SKILL_NAME = r"^[a-z0-9]+(-[a-z0-9]+)*$"


def matches(patterns: list[str], type: str) -> bool:
    """`*` stands for any text, dots included."""
    return any(re.fullmatch(re.escape(pattern).replace(r"\*", ".*"), type) for pattern in patterns)


class Messaging(Spec):
    """Limits on messages between roles and flows. A message past one is kept as a dead letter."""

    max_hops: int = Field(10, ge=1, le=50)
    """How long a chain of messages may get. If A messages B, and B then messages C, that is two hops."""
    timeout: Duration = 3600
    """How long a recipient has to finish before it is cancelled. Waiting for a person, an event or a set time does not
    count.
    """


class SandboxLimits(Spec):
    """What one call of `run_python` may use."""

    timeout: Duration = Field(60, le=600)
    """How long the code may run."""
    memory_mb: int = Field(2048, ge=256, le=65_536)
    """The address space that the code may use, in megabytes."""


def _switched(value: object) -> object:
    return ({} if value else None) if isinstance(value, bool) else value


class PlanTerms(Terms):
    """Who approves a role's plan, and on what terms."""

    queue: Name
    """The name of the queue whose reviewers decide."""


Sandboxed = Annotated[SandboxLimits | None, BeforeValidator(_switched, SandboxLimits | bool | None)]
Planned = Annotated[PlanTerms | None, BeforeValidator(as_terms, PlanTerms | str | None)]


class Skill(Spec):
    description: str
    instructions: str
    # The folder's other text files, by path.
    files: dict[str, str] = {}
    # How many times a proposal of this name has been approved. 0 for one from the app's folder.
    version: int = 0
