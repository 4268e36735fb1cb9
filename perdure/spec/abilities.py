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
    max_hops: int = Field(10, ge=1, le=50)
    # For a recipient to finish. Its waits for a person, an event or a set time do not count.
    timeout: Duration = 3600


class SandboxLimits(Spec):
    timeout: Duration = Field(60, le=600)
    memory_mb: int = Field(2048, ge=256, le=65_536)


def _switched(value: object) -> object:
    return ({} if value else None) if isinstance(value, bool) else value


class PlanTerms(Terms):
    queue: Name


Sandboxed = Annotated[SandboxLimits | None, BeforeValidator(_switched, SandboxLimits | bool | None)]
Planned = Annotated[PlanTerms | None, BeforeValidator(as_terms, PlanTerms | str | None)]


class Skill(Spec):
    description: str
    instructions: str
    # The folder's other text files, by path.
    files: dict[str, str] = {}
    # How many times a proposal of this name has been approved. 0 for one from the app's folder.
    version: int = 0
