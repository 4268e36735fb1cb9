"""An exchange whose messages an SDK's user wrote. They are sent whole, and the answer comes back as it was given."""

from dataclasses import dataclass, replace

from perdure.llm.apis.assembler import Assembler
from perdure.llm.apis.base import ApiRequest
from perdure.llm.exchange import APIS, Exchange, finish_reason_of
from perdure.llm.failures import Rejected
from perdure.llm.profiles import Offer
from perdure.llm.prompt import Fitted
from perdure.llm.relay.options import options_for
from perdure.llm.relay.reading import ClientRequest, Unsupported
from perdure.llm.requests import Answer
from perdure.llm.wire import CONTENT_BLOCKS, OUTPUT_ITEMS
from perdure.spec.errors import Fault
from perdure.spec.values import Json

# The request's own values of these are added to the app's, where any other replaces it.
_NESTED = ("text", "reasoning", "output_config")
_LIMITS = {"max_tokens", "max_completion_tokens"}


@dataclass
class RelayedExchange(Exchange):
    asked: ClientRequest

    async def answer(self) -> Answer:
        prompt = self.request.prompt
        usual = self.profile.first_offer(self.model, prompt, self._asker)
        first = offer = self._taking_the_options(usual)
        fitted = Fitted("", "", [], [], "", self.asked.size)
        while True:
            try:
                answer = await self._through_middleware(offer, fitted, self.asked.messages)
            except Rejected as rejected:
                other = self.profile.after_rejection(offer, rejected, self.model, prompt, self._asker, has_media=False)
                # Only what Perdure chose or added can be changed.
                if other is None or (other.api, other.extras) == (offer.api, offer.extras):
                    raise
                offer = other
            else:
                if first is usual:
                    self.profile.remember(offer, self.model, prompt, self._asker)
                return answer

    def _taking_the_options(self, offer: Offer) -> Offer:
        """Where the app names no API, an option that only the request's own has decides it."""
        try:
            self._options(offer)
        except Unsupported:
            if not offer.may_change_api:
                raise
            return replace(offer, api=self.asked.api, extras=frozenset(), may_change_api=False)
        return offer

    def _options(self, offer: Offer) -> Json:
        try:
            return options_for(offer.api, self.asked)
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise Fault("bad_input", f"An option of the request to the model is malformed: {error!r}.") from None

    def _body(self, offer: Offer, wire: list[Json]) -> Json:
        options = self._options(offer)
        tools = self.asked.tools
        messages = [_for_api(message, offer) for message in wire]
        request = ApiRequest(
            self.model, self.endpoint.model, messages, tools, offer.extras, self._asker.cache_key, None
        )
        try:
            body = APIS[offer.api].body_of(request)
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise Fault("bad_input", f"A message cannot be put in the {offer.api} API's form: {error!r}.") from None
        if offer.api == "chat" and options.keys() & _LIMITS:
            body = {name: value for name, value in body.items() if name not in _LIMITS}
        merged = {name: body[name] | options[name] for name in _NESTED if body.get(name) and options.get(name)}
        return body | options | merged

    def _answer(self, assembler: Assembler, offer: Offer) -> Answer:
        """A refusal or an empty answer has been paid for, and is the agent's to deal with."""
        reason = finish_reason_of(assembler, self.endpoint.model)
        answer = Answer(assembler.raw_text(), assembler.calls(), reason == "length", extra=assembler.extras())
        answer.refusal = assembler.refusal() or ("The model refused to answer." if reason == "refusal" else "")
        answer.is_filtered = reason == "content_filter"
        return answer

    def _learn(self, fitted: Fitted, wire: list[Json], tokens: int) -> None:
        """The size of an SDK's body says nothing about that of a role's prompt."""


def _for_api(message: Json, offer: Offer) -> Json:
    if offer.api == "chat":
        return {name: value for name, value in message.items() if name not in (OUTPUT_ITEMS, CONTENT_BLOCKS)}
    return message | {"role": "system"} if offer.api == "anthropic" and message["role"] == "developer" else message
