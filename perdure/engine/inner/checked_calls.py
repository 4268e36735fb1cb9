"""How a call that a tool makes is checked otherwise than a model's or a flow's."""

from perdure.engine.effects.calls import CheckedCall
from perdure.spec.values import Json
from perdure.store.work.reviews import Review


class InnerCheckedCall(CheckedCall):
    def _draft(self, values: Json) -> Review:
        """The caller gets only a result, so after an edit it would report the values that it had asked for."""
        review = super()._draft(values)
        review.editable = []
        return review
