"""The types of parameter that several routes share."""

from typing import Annotated

from fastapi import Header, Path, Query

from perdure.spec.scalars import ExternalId

PathId = Annotated[ExternalId, Path()]


Seq = Annotated[int, Query(ge=0, lt=2**31)]


Limit = Annotated[int, Query(ge=1, le=10_000)]
IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=255, description="Makes a repeat of this request safe.")
]
