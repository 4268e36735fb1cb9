"""The `handover:` of app.yaml."""

from typing import Annotated

from pydantic import Field

from perdure.spec.scalars import Duration, Name, Spec
from perdure.spec.wording import Wording

# The built-in flow that waits for the person. An app's own names hold no spaces.
HANDOVER_FLOW = "handover request"


class Handover(Spec):
    """Where a request for a person goes, and what happens if no one comes."""

    queue: Name = "support"
    """The review queue whose members can join the conversation."""
    due: Duration = 600
    """How long the request waits for someone."""
    fallback: Annotated[Wording, Field(min_length=1)] = {
        "en": "I am sorry, no one is free at the moment. I can go on helping you here, or you can ask again later.",
        "zh": "抱歉，目前没有空闲的人工客服。我可以继续为您服务，您也可以稍后再试。",
    }
    """What the customer is told if no one joins: a text, or a text for each locale."""
