"""A request to a model, and its answer."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from perdure.llm.apis.assembler import Call
from perdure.llm.prompt import Prompt
from perdure.llm.relay.reading import ClientRequest
from perdure.llm.wire import Media
from perdure.spec.data.replies import Usage
from perdure.spec.data.results import Trace
from perdure.spec.errors import Fault
from perdure.spec.values import Json
from perdure.tools.middleware import Middleware, ModelCall


@dataclass
class Answer:
    text: str
    calls: list[Call] = field(default_factory=list)
    # The output limit ended it.
    cut: bool = False
    # What the model produced beside the answer and may want back, and who that model is.
    thinking: str = ""
    extra: Json = field(default_factory=dict)
    author: str = ""
    # The name on its server of the model that answered.
    model: str = ""
    # Only a relayed request is answered with these. Any other fails as `Declined`.
    refusal: str = ""
    is_filtered: bool = False

    def trace(self, prompt: Prompt) -> Trace:
        calls = [[call.name, call.arguments] for call in self.calls]
        return {"model": prompt.cue(), "text": self.text, "calls": calls, "cut": self.cut}


async def _no_files(file_id: str) -> Media:
    raise Fault("bad_input", "This prompt takes no files.")


@dataclass
class Request:
    prompt: Prompt
    read_media: Callable[[str], Awaitable[Media]] = _no_files
    # Called with a way to read the text so far, whenever that changes. A retry makes it empty again.
    on_text: Callable[[Callable[[], str]], None] = lambda text: None
    retries: int | None = None
    tenant: str = ""
    # The usage of each attempt that the server may bill is added to this, whether or not it gave an answer.
    spent: list[Usage] = field(default_factory=list)
    # Shared by requests whose prompts begin alike, so that the provider sends them to the same cache.
    cache_key: str = ""
    # The id of the app's version, for the metrics.
    version: str = ""
    # The hooks around each attempt, and what they are told beside the messages.
    middleware: Sequence[Middleware] = ()
    call: ModelCall | None = None
    # Set if an OpenAI SDK made the request. Its messages are then sent in place of the prompt's.
    relayed: ClientRequest | None = None

    def guard(self, chain: Sequence[Middleware], tenant: str, user: str | None, metadata: Json) -> None:
        if chain:
            self.middleware = chain
            self.call = ModelCall(tenant=tenant, user=user, role=self.prompt.role, metadata=metadata, messages=[])
        if any(each.holds_replies for each in chain):
            self.on_text = lambda text: None
