"""Making and revoking keys."""

from perdure.service import policy
from perdure.service.callers import ROOT, Caller
from perdure.spec.errors import NotFound
from perdure.store.access import credentials
from perdure.store.access.credentials import Key
from perdure.store.transaction import Tx


def create(tx: Tx, caller: Caller, key: Key, secret: str) -> Key:
    """With no queues named, it works those of the caller."""
    if key.queues is None:
        key.queues = caller.queues
    policy.require_no_wider(caller, key)
    return credentials.add_key(tx, key, secret, caller.name)


def revoke(tx: Tx, caller: Caller, id: str) -> Key:
    key = credentials.get_key(tx, id)
    if key is None or (key.tenant != caller.tenant and caller.id != ROOT):
        raise NotFound("key", id)
    policy.require_no_wider(caller, key)
    return credentials.revoke_key(tx, key, caller.name)
