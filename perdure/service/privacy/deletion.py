"""Deleting a conversation, and erasing a user."""

import asyncio
import time

from perdure.engine.runs import endings, handovers
from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires
from perdure.service.privacy import erasure
from perdure.service.work.conversations import find_conversation
from perdure.service.work.streams import MAX_WAIT_SECONDS
from perdure.spec.data.replies.privacy import Erasure
from perdure.spec.values import digest
from perdure.store.access import credentials
from perdure.store.storage import purges
from perdure.store.transaction import Tx
from perdure.store.work import runs, threads
from perdure.store.work.threads import Thread

POLL_SECONDS = 0.05


def _cancel_open_turns(tx: Tx, thread: Thread) -> None:
    """All at once, so that none of those in line begins."""
    threads.lock(tx, thread.id)
    erasure.require_no_open_question(tx, thread)
    for run in runs.still_open(tx, thread.id):
        endings.request_cancel(tx, runs.get(tx, run.id))
    if waiting := handovers.pending(tx, thread.id):
        endings.request_cancel(tx, waiting)


async def _outcome(call: AllowedCall, batch: str, wait: bool) -> Erasure:
    done = await call.process.purger.finish(batch, MAX_WAIT_SECONDS if wait else 0)
    return {"status": "erased" if done else "purging"}


@requires(Action.CONVERSE)
async def delete_conversation(call: AllowedCall, id: str, wait: bool = False) -> Erasure:
    db = call.db
    thread = await find_conversation(call, id)
    await db.write_bulk(_cancel_open_turns, thread)
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while await db.read_bulk(erasure.is_still_ending, thread):
        if time.monotonic() > deadline or call.process.is_out_of_time():
            break
        await asyncio.sleep(POLL_SECONDS)
    await db.write_bulk(erasure.forget_conversation, thread, call.caller.name)
    return await _outcome(call, thread.id, wait)


@requires(Action.ADMINISTER)
async def erase_user(call: AllowedCall, user: str, wait: bool = False) -> Erasure:
    services = call.services
    tenant = call.caller.tenant
    db = services.db
    batch = digest(tenant, user)
    await db.write(credentials.end_tokens, tenant, user)
    while await db.write_bulk(erasure.forget_some_of_user, batch, tenant, user):
        pass
    unused = await db.read_bulk(erasure.files_only_for_user, tenant, user)
    await db.write_bulk(erasure.forget_attachments, batch, tenant, user, unused)
    if owned := await db.read_bulk(erasure.documents_of_user, tenant, user):
        await services.knowledge.library.remove(
            tenant, owned, lambda tx: purges.schedule(tx, batch, tenant, "index", [""])
        )
    await db.write(erasure.note_erased, tenant, user, call.caller.name)
    return await _outcome(call, batch, wait)
