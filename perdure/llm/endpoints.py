"""Where a model is served, with the environment filled in."""

import os
import re
from dataclasses import dataclass, field

from perdure.spec.app import Model
from perdure.spec.errors import Fault, Unavailable

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Endpoint:
    model: str
    base_url: str
    api_key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)


class Transient(Unavailable):
    """A failure that another attempt, or the fallback model, may get past."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__("model_unavailable", message)
        self.retry_after = retry_after


def expand(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            fix = "Set OPENAI_MODEL, OPENAI_BASE_URL and OPENAI_API_KEY, or name a model under `models:` in app.yaml."
            hint = fix if match[1].startswith("OPENAI_") else "Set it where the worker runs."
            raise Fault(
                "model_not_configured", f"No model is configured: {match[1]} is not set. {hint}", variable=match[1]
            )
        return found

    return _VARIABLE.sub(value, text)


def resolve(model: Model) -> Endpoint:
    name = expand(model.model)
    if model.provider:
        return Endpoint(name, f"plugin://{model.provider}", "", ())
    default_url = (os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
    url = expand(model.base_url).rstrip("/") if model.base_url else default_url
    if not url.startswith(("http://", "https://")):
        raise Fault("model_not_configured", f"The address of model {name} must begin with http:// or https://.")
    # OPENAI_API_KEY belongs to the default server, and is sent to no other.
    inherited = "${OPENAI_API_KEY}" if url == _OPENAI else "${OPENAI_API_KEY:-}" if url == default_url else ""
    headers = tuple((header, expand(value)) for header, value in model.headers.items())
    return Endpoint(name, url, expand(model.api_key or inherited), headers)
