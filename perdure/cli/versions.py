"""`perdure publish`, `versions` and `rollback`."""

import sys
from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from perdure.client import Client
from perdure.runtime.findings import read_text
from perdure.runtime.intent_examples import MAX_MEGABYTES
from perdure.runtime.loader import load_app
from perdure.spec.values import Json, dumps


def publish_folder(client: Client, folder: Path, percent: int) -> None:
    loaded = load_app(folder)
    app = loaded.version.app
    named = [role.instructions_file for role in app.roles.values()] + [
        intents.examples for intents in app.intents.values()
    ]
    paths = {Path(name.replace("\\", "/")) for name in ("app.yaml", *named) if isinstance(name, str)}
    files = {path.as_posix(): read_text(loaded.folder / path, MAX_MEGABYTES) for path in paths}
    for name, skill in loaded.version.skills.items():
        main = f"---\nname: {name}\ndescription: {dumps(skill.description)}\n---\n{skill.instructions}"
        files |= {f"skills/{name}/{path}": text for path, text in (skill.files | {"SKILL.md": main}).items()}
    report(client.call("POST", "/v1/versions", {"files": files, "percent": percent}))


def report(published: Json) -> None:
    for warning in published["warnings"]:
        print(f"warning: {warning}")
    for run in published["stranded"]:
        print("Open run {run_id} needs the tool {tool}, which has {problem}. It will ask a person.".format(**run))
    print("Version {id} serves {percent}% of new turns and runs.".format(**published))


def list_versions(client: Client) -> None:
    table = Table("Version", "Share", "Published", "By", "Runs", "Mean ms", "Tokens", "Cost", box=None)
    for row in client.call("GET", "/v1/versions")["data"]:
        when = f"{datetime.fromtimestamp(float(row['published_at'])):%Y-%m-%d %H:%M}" if row["published_at"] else ""
        share = "" if row["status"] == "retired" else f"{row['percent']}%"
        runs = ", ".join(f"{count} {status}" for status, count in row["runs"].items())
        cost = "" if row["usage"]["cost"] is None else f"{row['usage']['cost']:.4f}"
        cells = (row["id"], share, when, row["published_by"], runs, row["mean_ms"] or "", row["tokens"], cost)
        table.add_row(*(Text(str(cell)) for cell in cells))
    table.columns[0].no_wrap = True
    Console(width=None if sys.stdout.isatty() else 200).print(table)
