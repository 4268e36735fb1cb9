"""Replies about erasure."""

from typing import Literal

from perdure.spec.data.replies import Closed


class Erasure(Closed):
    status: Literal["erased", "purging"]
