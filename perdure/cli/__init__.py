"""The `perdure` command. Each command imports what it needs when it runs, so that the others stay quick."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from perdure.spec.errors import Fault

cli = App(name="perdure", help="A durable runtime for AI agents.", default_parameter=Parameter(negative=()))

Url = Annotated[str | None, Parameter(env_var="PERDURE_URL")]
Key = Annotated[str | None, Parameter(env_var="PERDURE_API_KEY")]
Data = Annotated[Path, Parameter(env_var="PERDURE_DATA_DIR")]
DATA = Path(".perdure")


@cli.command
def dev(app: Path | None = None, *, port: int = 8000, data: Data = DATA) -> None:
    """Run an app with Temporal, a worker and the API, all on this machine. Reloads on change.

    Args:
        app: The app's folder. With none, the support demo.
        port: The API's port.
        data: Where conversations, files and indexes are kept.
    """
    from perdure.cli.dev import run_dev

    run_dev(app, port, data)


@cli.command
def init(template: str, dir: Path) -> None:
    """Start an app from an example.

    Args:
        template: The example to copy: hello or support.
        dir: A folder that is new or empty.
    """
    from perdure.cli.examples import copy_example

    copy_example(template, dir)
    print(f"Created {dir}. Run it with: perdure dev {dir}")


@cli.command
def check(app: Path = Path()) -> None:
    """Check an app without running it. Exits with 1 on an error.

    Args:
        app: The app's folder.
    """
    from perdure.runtime.findings import BadApp
    from perdure.runtime.loader import load_app

    try:
        loaded = load_app(app)
    except BadApp as error:
        print(error.message)
        sys.exit(1)
    version = loaded.version
    counts = {"roles": len(version.app.roles), "flows": len(version.app.flows), "tools": len(loaded.toolbox.tools)}
    summary = ", ".join(f"{name}: {count}" for name, count in counts.items())
    print(*loaded.warnings, f"{version.app.name} is sound ({summary}).", sep="\n")


@cli.command
def chat(
    message: str | None = None,
    *,
    conversation: str | None = None,
    user: str = "demo",
    locale: str | None = None,
    url: Url = None,
    key: Key = None,
    data: Data = DATA,
) -> None:
    """Talk to a running app. Ctrl-C stops an answer; Ctrl-D leaves.

    Args:
        message: Send this one message, print the reply and leave.
        conversation: The conversation to resume. With none, a new one.
        user: The end user to speak as.
        locale: The language of fixed replies, such as en or zh.
        url: The API's address. With none, that of the `perdure dev` which uses --data.
        key: An API key. With none, the one that `perdure dev` made.
        data: The data folder of a `perdure dev`.
    """
    from perdure.cli.chat import Chat
    from perdure.cli.remote import Remote

    Chat(Remote(url, key, data), conversation, user, locale).run(message)


@cli.command
def run(
    flow: str, input: str = "{}", *, user: str | None = None, url: Url = None, key: Key = None, data: Data = DATA
) -> None:
    """Start a flow on a running app, follow it to its end, and print its output.

    Args:
        flow: The flow's name.
        input: Its input, as JSON or as @FILE.
        user: The end user to run it for.
        url: The API's address. With none, that of the `perdure dev` which uses --data.
        key: An API key. With none, the one that `perdure dev` made.
        data: The data folder of a `perdure dev`.
    """
    from perdure.cli.follow import run_flow
    from perdure.cli.remote import Remote

    run_flow(Remote(url, key, data), flow, input, user)


def main() -> None:
    try:
        cli()
    except Fault as fault:
        sys.exit(fault.message)
