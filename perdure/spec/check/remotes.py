"""Checks of what the app asks of its service directory."""

from collections.abc import Iterator

from perdure.spec.app import App
from perdure.spec.check.problems import Problem, Where, unknown


def check_services(app: App) -> Iterator[Problem]:
    uses: list[tuple[Where, str | None, tuple[str, ...]]] = [
        *((("mcp", name, "service"), server.service, ("mcp",)) for name, server in app.mcp.items()),
        *((("tools", name, "service"), tool.service, ("http", "temporal")) for name, tool in app.tools.items()),
        *((("agents", name, "service"), a.service, ("a2a", "http", "temporal")) for name, a in app.agents.items()),
        *((("models", name, "service"), model.service, ("model",)) for name, model in app.models.items()),
        *((("roles", name, "knowledge"), role.knowledge, ("knowledge",)) for name, role in app.roles.items()),
    ]
    for where, name, kinds in uses:
        yield from unknown(where, "service", name, app.services)
        if name in app.services and (kind := app.services[name].kind) not in kinds:
            yield Problem(where, f"Service {name!r} is of kind {kind}.", f"Name one of kind {' or '.join(kinds)}.")
    for name in app.agents.keys() & app.roles.keys():
        yield Problem(("agents", name), f"A role is also named {name!r}.", "Rename one.")
