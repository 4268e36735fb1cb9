"""Putting an SDK's request to one of the app's models."""

from perdure.llm.client import Models
from perdure.llm.prompt import Prompt
from perdure.llm.relay.reading import ClientRequest
from perdure.llm.relay.replies import Completion, completion_of
from perdure.llm.requests import Request
from perdure.spec.app import App
from perdure.spec.data.usage import NO_USAGE
from perdure.spec.errors import Fault, suggest


def prompt_for(asker: str, asked: ClientRequest) -> Prompt:
    return Prompt(asker, "", "", [], [], asked.tools)


async def complete(models: Models, app: App, name: str, request: Request) -> Completion:
    """`request.relayed` is what is asked."""
    known = {"default", *app.models}
    if name not in known:
        raise Fault("model_not_found", f"app.yaml has no model {name!r}. {suggest(name, known)}")
    answer = await models.ask(app, name, request)
    answer.model = answer.model or name  # A middleware answered.
    return completion_of(answer, request.spent[-1] if request.spent else NO_USAGE)
