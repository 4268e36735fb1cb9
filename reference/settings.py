"""Every environment variable that Perdure reads."""

from perdure.runtime.settings import Settings
from reference.fields import default_of, type_of
from reference.markdown import document, table

INTRODUCTION = """
Perdure is configured with environment variables. One that is empty counts as not set. A *duration* is a number of
seconds, or text such as `30s`, `1h30m` or `90d`. `perdure api` and `perdure worker` need `PERDURE_TEMPORAL_ADDRESS` and
`PERDURE_DATABASE_URL`; `perdure dev` needs nothing.

The [commands](commands.md) that talk to a running app also read `PERDURE_URL`, its address, and send `PERDURE_API_KEY` as
their key.
"""

MODEL_VARIABLES = {
    "OPENAI_MODEL": "The name of the model, for the default one and for any entry under `models` that gives no `model`.",
    "OPENAI_BASE_URL": "The address of the default OpenAI-compatible server. If it is not set, that is OpenAI's.",
    "OPENAI_API_KEY": "The key for the default server. It is sent to no other, and only OpenAI's own needs one.",
    "ANTHROPIC_BASE_URL": "The default address for a model with `api: anthropic`. If it is not set, that is Anthropic's.",
    "ANTHROPIC_API_KEY": "The key for that server. It is sent to no other.",
}
TRACE_VARIABLES = {
    "OTEL_EXPORTER_OTLP_ENDPOINT": "The address of a collector that takes OTLP over HTTP. Setting it turns traces on.",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "The same for traces alone, with the whole path, such as `/v1/traces`.",
    "OTEL_SERVICE_NAME": "The service's name in traces. By default it is `perdure-dev`, `perdure-api` or `perdure-worker`.",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "With `true`, `span_only` or `span_and_event`, spans hold the text of messages, and so users' data. By default they do not.",
}


def _described(variables: dict[str, str]) -> str:
    return table(["Variable", "Description"], ([f"`{name}`", text] for name, text in variables.items()))


def page() -> str:
    rows = (
        [f"`PERDURE_{name.upper()}`", type_of(field), default_of(field), field.get("description", "")]
        for name, field in Settings.model_json_schema()["properties"].items()
    )
    return document(
        "Settings",
        INTRODUCTION,
        "## Perdure",
        table(["Variable", "Type", "Default", "Description"], rows),
        "## The default model",
        "Workers read these, and any other variable that [app.yaml](app-yaml.md#model) names as `${NAME}`.",
        _described(MODEL_VARIABLES),
        "## Traces",
        _described(TRACE_VARIABLES),
        "OpenTelemetry's exporter reads its other standard variables itself, such as `OTEL_EXPORTER_OTLP_HEADERS`.",
    )
