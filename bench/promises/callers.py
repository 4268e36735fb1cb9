"""Credentials, and the one place where requests are made, so that every reply and stream is searched for markers."""

import json
import re
from dataclasses import dataclass

MARKER = re.compile(r"mark[a-z]+x")
CLASSIFIED = re.compile(r"classified-(\d)")
USERS = {"ann": 1, "bob": 2, "cyd": 4}
REVIEWERS = {"ida": "adjusters", "jon": "adjusters", "kim": "managers", "lee": "operators"}


def letters(number):
    """A name with no digit, which a form could take for its answer."""
    return "".join("bcdfghjklm"[int(digit)] for digit in str(number))


def require(promise, holds, cause):
    assert holds, f"Promise {promise} is broken: {cause}"


@dataclass(eq=False)
class Caller:
    name: str
    tenant: str
    secret: str
    level: int = 4
    # The id of the key that it falls with.
    key_id: str | None = None
    user: str | None = None
    queue: str | None = None

    def markers(self, tenant):
        """Those that it may be shown."""
        if self.user:
            return {tenant.markers[self.user]}
        users = tenant.reviewed.get(self.queue, ()) if self.queue else tenant.markers
        return {tenant.markers[user] for user in users}


class Callers:
    """One tenant's credentials. `view` gives the tenant's model as it now is."""

    def __init__(self, service, name, view):
        self._service = service
        self._view = view
        self._name = name
        self.ended = []
        self.issue_all()

    @property
    def living(self):
        return [self.admin, *self.backends.values(), *self.tokens.values(), *self.reviewers.values()]

    def _made(self, path, secret, **body):
        status, text = self._service.request("POST", path, secret, json.dumps(body))
        assert status == 200, text
        return json.loads(text)

    def _key(self, name, scope, level=4, queue=None):
        terms = {"scopes": [scope], "subject": name, "permission_level": level, "queues": queue and [queue]}
        made = self._made("/v1/keys", self._service.key, tenant=self._name, **terms)
        return Caller(name, self._name, made["key"], level, made["id"], queue=queue)

    def issue_all(self):
        self.admin = self._key("admin", "admin", level=5)
        self.backends, self.tokens, self.reviewers = {}, {}, {}
        for name in (*USERS, *REVIEWERS):
            self.issue(name)

    def issue(self, name):
        """A reviewer's key; or a backend's key at a user's level, and that user's token from it."""
        if name in REVIEWERS:
            self.reviewers[name] = self._key(name, "review", queue=REVIEWERS[name])
        else:
            self.backends[name] = self._key(f"backend-{USERS[name]}", "chat", USERS[name])
            self.issue_token(name)

    def issue_token(self, user):
        backend = self.backends[user]
        made = self._made("/v1/tokens", backend.secret, user=user)
        self.tokens[user] = Caller(user, self._name, made["token"], backend.level, backend.key_id, user)

    def call(self, caller, method, path, body=None, headers=None):
        """The status and the reply, which is parsed unless it is a stream."""
        sent = json.dumps(body) if isinstance(body, dict) else body
        status, text = self._service.request(method, path, caller.secret, sent, headers)
        where = f"{method} {path} shows {caller.name}"
        foreign = set(MARKER.findall(text)) - caller.markers(self._view())
        require(4, not foreign, f"{where} the data of {foreign}: {text}")
        highest = max(map(int, CLASSIFIED.findall(text)), default=0)
        require(4, highest <= (0 if caller.user else caller.level), f"{where} a result of level {highest}: {text}")
        return status, json.loads(text) if text.startswith("{") else text
