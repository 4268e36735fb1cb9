"""What a worker learns about each server: its API, its true window, and which options it refuses."""

import logging
import math
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

from cachetools import LRUCache, TTLCache

from perdure.llm.apis import responses
from perdure.llm.apis.base import Extra
from perdure.llm.endpoints import Endpoint
from perdure.llm.failures import Overflow, Rejected
from perdure.llm.prompt import BYTES_PER_TOKEN, Prompt, window_bytes
from perdure.llm.wire import Reasoning
from perdure.spec.app import ApiName, Model
from perdure.spec.values import digest
from perdure.telemetry.metrics import CUT_PROMPTS

log = logging.getLogger(__name__)

# After an overflow, the next prompt is at most this share of the last.
SHRINK = 0.6
# In a smaller prompt, a chat template's own tokens hide the ratio.
MIN_BYTES_TO_LEARN = 2000
# No tokenizer gets this many bytes of ordinary text into a token.
SUSPECT_BYTES_PER_TOKEN = 6.5
WARN_SECONDS = 60
# A server may be upgraded or reconfigured, so a limit that it named is forgotten in the end.
REMEMBER_SECONDS = 3600

_WANTS_API: dict[ApiName, re.Pattern[str]] = {
    "responses": re.compile(r"v1/responses|responses api|/responses\b", re.IGNORECASE),
    "chat": re.compile(r"v1/chat/completions|not supported (with|by|in) the responses api", re.IGNORECASE),
}
_NAMES_EXTRA: dict[Extra, re.Pattern[str]] = {
    "cache_marks": re.compile(r"prompt_cache_breakpoint|cache_control"),
    "cache_key": re.compile(r"prompt_cache_key"),
    "encrypted_reasoning": re.compile(r"encrypted content is not supported|\binclude\b", re.IGNORECASE),
    "schema": re.compile(r"response_format|json_schema|text\.format|output_config|structured output", re.IGNORECASE),
}
_NAMES_SOME_OPTION = re.compile(
    r"unknown|unrecogni[sz]ed|unsupported|not support|unexpected|extra (input|field)|parameter|schema|grammar|参数",
    re.IGNORECASE,
)
_WANTS_REASONING = re.compile(
    r"missing `?reasoning_content|reasoning_content.*(must be passed|is missing)", re.IGNORECASE
)
_REFUSES_REASONING = re.compile(
    r"signature|thinking.{0,30}block|encrypted.content|reasoning.content|'reasoning'", re.IGNORECASE
)


@dataclass(frozen=True)
class Offer:
    """The form in which a request is put to a server."""

    api: ApiName
    extras: frozenset[Extra]
    accepts: tuple[str, ...]
    reasoning: Reasoning
    # The bytes that the prompt may take.
    room: int
    bytes_per_token: float
    may_change_api: bool
    sends_unchecked_media: bool = True


@dataclass(frozen=True)
class Asker:
    """Whose request it is. What one conversation shows about its own text must not narrow another tenant's window."""

    tenant: str
    cache_key: str


class Profile:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._api: ApiName | None = None
        self._reasoning: Reasoning = "always" if "deepseek" in endpoint.base_url else "own"
        self._refused: LRUCache[Hashable, bool] = LRUCache(1000)
        self._window: TTLCache[None, int] = TTLCache(1, REMEMBER_SECONDS)
        self._rooms: TTLCache[str, int] = TTLCache(10_000, REMEMBER_SECONDS)
        self._ratios: LRUCache[Asker | str, float] = LRUCache(10_000)
        self._warned: TTLCache[None, bool] = TTLCache(1, WARN_SECONDS)

    def room(self, model: Model, asker: Asker) -> int:
        room = window_bytes(model, self._window.get(None), self._ratio(asker))
        return min(room, self._rooms.get(asker.cache_key, room))

    def _ratio(self, asker: Asker) -> float:
        return self._ratios.get(asker) or self._ratios.get(asker.tenant) or BYTES_PER_TOKEN

    def first_offer(self, model: Model, prompt: Prompt, asker: Asker) -> Offer:
        may_change_api = model.api is None and not model.provider and not self._endpoint.is_anthropic
        api = (self._api if may_change_api else None) or self._usual_api(model)
        return Offer(
            api,
            self._extras(api, model, prompt, asker),
            _accepted(api, model),
            self._reasoning if api == "chat" else "own",
            self.room(model, asker),
            self._ratio(asker),
            may_change_api,
        )

    def _usual_api(self, model: Model) -> ApiName:
        endpoint = self._endpoint
        if model.provider:
            return "chat"
        if model.api or endpoint.is_anthropic:
            return model.api or "anthropic"
        hears = "audio" in (model.accepts or endpoint.model)
        return "responses" if endpoint.is_openai and not hears and responses.takes(model.extra_body) else "chat"

    def _extras(self, api: ApiName, model: Model, prompt: Prompt, asker: Asker) -> frozenset[Extra]:
        is_first_party = self._endpoint.is_first_party
        # Other servers enforce a schema with a grammar, which leaves the model no way to call a tool.
        may_constrain = is_first_party or not prompt.tools
        wanted: dict[Extra, bool] = {
            "cache_key": api != "anthropic" and bool(asker.cache_key),
            "cache_marks": (api != "chat" or is_first_party) and bool(asker.cache_key),
            "encrypted_reasoning": api == "responses",
            "schema": may_constrain and (prompt.schema or {}).get("type") == "object",
        }
        offered = (extra for extra, is_wanted in wanted.items() if is_wanted and not model.provider)
        return frozenset(extra for extra in offered if _refusal(api, extra, prompt) not in self._refused)

    def after_rejection(
        self, offer: Offer, rejected: Rejected, model: Model, prompt: Prompt, asker: Asker, has_media: bool
    ) -> Offer | None:
        """Another form to try. Each gives something up, so the tries come to an end."""
        said = rejected.said
        other: ApiName = "responses" if offer.api == "chat" else "chat"
        if rejected.code != "model_unauthorized" and _WANTS_API[other].search(said):
            if not offer.may_change_api:
                return None
            extras = self._extras(other, model, prompt, asker)
            accepts = _accepted(other, model)
            return replace(offer, api=other, extras=extras, accepts=accepts, reasoning="own", may_change_api=False)
        if rejected.code != "model_refused":
            return None
        if named := {extra for extra in offer.extras if _NAMES_EXTRA[extra].search(said)}:
            return replace(offer, extras=offer.extras - named)
        if offer.reasoning == "own" and _WANTS_REASONING.search(said):
            return replace(offer, reasoning="always")
        if offer.reasoning != "none" and _REFUSES_REASONING.search(said):
            return replace(offer, reasoning="none")
        if has_media and model.accepts is None and offer.accepts:
            return replace(offer, accepts=())
        if offer.extras and _NAMES_SOME_OPTION.search(said):
            return replace(offer, extras=frozenset())
        return None

    def after_overflow(self, offer: Offer, overflow: Overflow, model: Model, asker: Asker, sent: int) -> Offer:
        if overflow.window:
            self._window[None] = overflow.window
        room = self.room(model, asker)
        if room >= sent:
            room = int(sent * SHRINK)
        return replace(offer, room=room)

    def remember(self, offer: Offer, model: Model, prompt: Prompt, asker: Asker) -> None:
        """Notes what it took to get an answer, so that the next request begins there."""
        if model.api is None:
            self._api = offer.api
        for extra in self._extras(offer.api, model, prompt, asker) - offer.extras:
            self._refused[_refusal(offer.api, extra, prompt)] = True
        if offer.reasoning == "always":
            self._reasoning = "always"
        if asker.cache_key and offer.room < self.room(model, asker):
            self._rooms[asker.cache_key] = offer.room

    def learn_ratio(self, asker: Asker, size: int, tokens: int) -> None:
        """In quarters, so that a trimmed prompt keeps its beginning; and never above the cautious default."""
        if size >= MIN_BYTES_TO_LEARN:
            ratio = min(BYTES_PER_TOKEN, max(1, math.floor(4 * size / tokens) / 4))
            self._ratios[asker] = self._ratios[asker.tenant] = ratio

    def check_count(self, text_size: int, tokens: int) -> None:
        if text_size < MIN_BYTES_TO_LEARN or text_size < SUSPECT_BYTES_PER_TOKEN * tokens:
            return
        CUT_PROMPTS.labels(self._endpoint.model).inc()
        if None not in self._warned:
            self._warned[None] = True
            log.warning(
                "The server of model %s counted only %d input tokens for a prompt of %d bytes, so it has probably cut "
                "the prompt. Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH), or lower context_window.",
                self._endpoint.model,
                tokens,
                text_size,
            )


def _accepted(api: ApiName, model: Model) -> tuple[str, ...]:
    possible = ("image", "audio") if api == "chat" else ("image",)
    return tuple(kind for kind in possible if model.accepts is None or kind in model.accepts)


def _refusal(api: ApiName, extra: Extra, prompt: Prompt) -> Hashable:
    """A server that refuses one schema may take another."""
    return api, extra, digest(prompt.schema) if extra == "schema" else None
