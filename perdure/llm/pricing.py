"""What one request used and cost."""

from decimal import Decimal

from perdure.spec.app import Price
from perdure.spec.data.replies import Usage
from perdure.spec.values import Json

MAX_TOKENS = 100_000_000
MAX_COST = 1_000_000_000
PRICED_TOKENS = 1_000_000
# What OpenAI and Anthropic charge for writing to the cache, against plain input.
CACHE_WRITE_FACTOR = Decimal("1.25")


def usage_of(reported: Json, price: Price | None, input_estimate: int, output_estimate: int) -> Usage:
    """`reported` is a chat completion's `usage`. A count that is missing, or that no call could reach, is estimated."""
    given = _count(reported, "prompt_tokens")
    made = _count(reported, "completion_tokens")
    # Gemini counts its thinking only in the total.
    unlisted = max(0, _count(reported, "total_tokens") - given - made) if given and made else 0
    input_tokens = given or input_estimate
    output_tokens = made + unlisted or output_estimate
    details = reported.get("prompt_tokens_details")
    cached = min(input_tokens, _count(details, "cached_tokens") or _count(reported, "prompt_cache_hit_tokens"))
    written = min(input_tokens - cached, _count(details, "cache_write_tokens"))
    reasoning = _count(reported.get("completion_tokens_details"), "reasoning_tokens") or unlisted
    cost = _priced(price, input_tokens - cached - written, cached, written, output_tokens) if price else _cost(reported)
    return {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cached_tokens": cached,
        "reasoning_tokens": min(reasoning, output_tokens),
        "cost": cost,
        "estimated": not (given and made),
    }


def _count(fields: object, name: str) -> int:
    count = fields.get(name) if isinstance(fields, dict) else None
    return int(count) if isinstance(count, int | float) and 0 < count <= MAX_TOKENS else 0


def _cost(reported: Json) -> Decimal | None:
    cost = reported.get("cost")
    return Decimal(repr(cost)) if type(cost) in (int, float) and 0 <= reported["cost"] <= MAX_COST else None


def _priced(price: Price, plain: int, cached: int, written: int, output: int) -> Decimal:
    read_price = price.input if price.cached_input is None else price.cached_input
    write_price = price.input * CACHE_WRITE_FACTOR if price.cache_write is None else price.cache_write
    return (plain * price.input + cached * read_price + written * write_price + output * price.output) / PRICED_TOKENS
