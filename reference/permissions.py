"""What each kind of credential can see and do, from the policy."""

from collections import defaultdict
from typing import Any

from perdure.api import probes
from perdure.api.app import ROUTERS
from perdure.api.routing import Route, action_of
from perdure.service import policy
from perdure.service.actions import Action
from perdure.service.callers import Caller
from reference.markdown import document, table

# Each kind of credential, as the fields of the caller that it makes.
CREDENTIALS: dict[str, dict[str, Any]] = {
    "token": {"scopes": ["chat"], "owner": "user"},
    "chat": {"scopes": ["chat"]},
    "review, some queues": {"scopes": ["review"], "queues": ["queue"]},
    "review": {"scopes": ["review"]},
    "search": {"scopes": ["search"]},
    "knowledge": {"scopes": ["knowledge"]},
    "audit": {"scopes": ["audit"]},
    "admin, level 4": {"scopes": ["admin"], "level": 4},
    "admin": {"scopes": ["admin"]},
    "first admin key": {"scopes": ["admin", "metrics", "decrypt"]},
}

INTRODUCTION = """
A credential is an end user's token, or a key with one or more [scopes](http.md#credentials). A key with several scopes
may do what any of them may. Each cell below says how far a credential reaches. Where it is empty, the call is a 403.
Something that exists but is out of reach is a 404.

| Cell | Reaches |
|---|---|
| all | Everything of the credential's own tenant. |
| own | Only the things of the token's user. |
| queues | Only the reviews of the key's queues, and what they need: each review's run and files, and also its conversation and its user's memory until an hour after it closes. A conversation that the key's holder has taken over stays within reach. |

The console, event streams, and the OpenAI, MCP, A2A and AG-UI endpoints follow the same table. An open stream ends
within 5 s once its credential is revoked, has expired or is signed out, or its user is erased.
"""

FURTHER = """
## Further rules

- A key makes and revokes only keys that are no wider than itself, in level and in queues. A new key that names no
  queues gets those of its maker.
- A key for some queues cannot take over, pause or resume work that waits for a review in another queue.
- A review shows its values to anyone who works its queue, whatever their level, since no one can consent to values that
  they have not seen. Choose the queue with that in mind.
- A key for some queues is not shown what another queue reviewed. In a run that asked another queue, the node that asked,
  every node after it and the run's output are hidden from that key: in the run, its timeline and its decisions, and in
  the tool calls of the transcript and of the events. So are that run's messages to roles, its corrections, and the
  runs that those nodes start. Events never show it the arguments of a tool whose approval rule names another queue. What
  the app says to its user is not hidden.
- No one decides a review, or corrects a decision, on a request whose user is their own `subject`.
- A token reaches a file that has no owner only through the app's tools, or by attaching it again, and only after a key
  has attached that file for the token's user.

## What each reader is shown

| | An end user | Staff | A model |
|---|---|---|---|
| A tool's arguments and results | Only for a tool with `show_user=True` | Unless the role that called it is above their level | Those of its own role, unless they were made at a higher level than this turn's caller has |
| Why a run failed | The error's `code`. The message is a fixed sentence, or else the text of the app's own `ToolError`. | All of it | A failed call's code and message |
| Steps' values | None | Those at or below their level, and [granted fields](production.md#identity) | What the flow passes in `with` |
| Reviewers' comments | None, unless the flow quotes one | In their queues | The comment on a rejected call or plan |
| A role's JSON `output` | Only if that role ends the turn | As a step's value | What the flow passes in `with` |

Over the OpenAI, MCP, A2A and AG-UI endpoints, a key that names a user is shown errors and tool values as that user
would be, unless it is an admin key.
"""


def routes() -> list[Route]:
    routers = (*ROUTERS, probes.routes)
    return [route for router in routers for route in router.routes if isinstance(route, Route)]


def _reach(caller: Caller, action: Action) -> str:
    if not policy.permits(caller, action):
        return ""
    if caller.owner:
        return "own"
    return "all" if policy.confining_queues(caller, action) is None else "queues"


def page() -> str:
    callers = [Caller("id", "tenant", secret="", **fields) for fields in CREDENTIALS.values()]
    calls: defaultdict[Action | None, list[str]] = defaultdict(list)
    for route in routes():
        calls[action_of(route)] += [f"`{method} {route.path}`" for method in sorted(route.methods or ())]
    rights = ([action.value.purpose, *(_reach(caller, action) for caller in callers)] for action in Action)
    return document(
        "Permissions",
        INTRODUCTION,
        table(["May", *CREDENTIALS], rights),
        FURTHER,
        "## Calls",
        table(
            ["To", "Calls"], ([action.value.purpose, ", ".join(calls[action])] for action in Action if calls[action])
        ),
    )
