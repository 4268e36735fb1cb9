"""The commands `keys`, `login`, `audit`, `backup` and `restore`."""

from pathlib import Path
from urllib.parse import quote, urlencode

from cyclopts import App

from perdure.cli.options import DATA, LOCAL, Data, Server
from perdure.spec.errors import Fault

keys = App(name="keys", help="Make, list and revoke API keys.")
audit = App(name="audit", help="Export the audit log, and verify it.")


@keys.command
def create(
    *scopes: str,
    tenant: str | None = None,
    subject: str | None = None,
    queue: tuple[str, ...] = (),
    level: int | None = None,
    server: Server = LOCAL,
) -> None:
    """Make a key and print it. It is shown this once.

    Args:
        scopes: Any of chat, review, search, knowledge, audit, admin, metrics and decrypt.
        tenant: With none, the caller's.
        subject: The person whom it belongs to.
        queue: A review queue that it may work. May be repeated. With none, all.
        level: The highest permission level that it acts and reads at.
    """
    body = {"scopes": scopes, "tenant": tenant, "subject": subject, "queues": queue or None, "permission_level": level}
    print(server.connect().call("POST", "/v1/keys", body)["key"])


@keys.command(name="list")
def list_keys(*, tenant: str | None = None, server: Server = LOCAL) -> None:
    """List a tenant's keys, newest first.

    Args:
        tenant: With none, the caller's.
    """
    for key in server.connect().pages(f"/v1/keys?{urlencode({'tenant': tenant} if tenant else {})}"):
        state = "revoked" if key["revoked_at"] else f"level {key['permission_level']}"
        print(key["id"], ",".join(key["scopes"]), state, key["subject"] or "", sep="  ")


@keys.command
def revoke(id: str, *, server: Server = LOCAL) -> None:
    """End a key, and the tokens and sessions that came from it.

    Args:
        id: The key's id, as `perdure keys list` shows it.
    """
    server.connect().call("DELETE", f"/v1/keys/{quote(id, safe='')}")
    print(f"Revoked {id}.")


@audit.command
def export(*, server: Server = LOCAL) -> None:
    """Print the tenant's audit log, an entry on each line."""
    from perdure.spec.values import dumps

    for entry in server.connect().pages("/v1/audit?"):
        print(dumps(entry))


@audit.command
def verify(file: Path | None = None, *, anchor: str | None = None, server: Server = LOCAL) -> None:
    """Check that no entry was changed or removed, and print the last hash. Keep that somewhere else.

    Args:
        file: An export. With none, the running app's log.
        anchor: A hash that was printed earlier, which proves that the log was not rewritten up to there.
    """
    from perdure.formats.rows import json_rows
    from perdure.runtime.findings import read_text
    from perdure.store.access.audit import verify

    entries = (row for _, row in json_rows(read_text(file, 100_000))) if file else server.connect().pages("/v1/audit?")
    try:
        last = verify(entries, anchor)
    except (KeyError, TypeError):
        raise Fault("bad_input", f"{file} has a line that is no audit entry.") from None
    print(f"{last['seq']} entries are intact. The last hash is {last['hash'] or 'none'}")


def login(*, server: Server = LOCAL) -> None:
    """Print a link that signs a browser in to the console. It works once."""
    client = server.connect()
    print(client.url.rstrip("/") + client.call("POST", "/v1/logins")["path"])


def backup(folder: Path, *, data: Data = DATA) -> None:
    """Save the store and its files, while the app runs.

    Args:
        folder: A folder that is new or empty.
        data: The data folder.
    """
    from perdure.cli.backups import back_up

    back_up(data, folder)


def restore(folder: Path | None = None, *, in_place: bool = False, keep_keys: bool = False, data: Data = DATA) -> None:
    """Load a backup into a new store. Stop every process of the old one first.

    Args:
        folder: What `perdure backup` saved.
        in_place: Instead, make a database safe to run on after its own tools have restored it.
        keep_keys: Let the backup's keys work, even those that were revoked after it was taken.
        data: The data folder.
    """
    from perdure.cli import backups

    if in_place == (folder is not None):
        raise Fault("bad_input", "Name a backup's folder, or else pass --in-place.")
    backups.restore(data, folder, keep_keys)
