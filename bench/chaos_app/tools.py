"""The claims example's tools, with a payment that is slow, and that sometimes blocks its loop past its time limit."""

import asyncio
import os
import time
from decimal import Decimal

import example_tools
from example_tools import Payment, books, find_payment

from perdure import ToolContext, tool

TIMEOUT = 3
BLOCK_SECONDS = 6
# One amount in this many blocks, on its first attempt.
BLOCKS_EVERY = 16

ClaimRequest = example_tools.ClaimRequest
connect = example_tools.connect
disconnect = example_tools.disconnect
take_upload = example_tools.take_upload
read_receipt = example_tools.read_receipt
check_cover = example_tools.check_cover
send_text = example_tools.send_text
archive_claim = example_tools.archive_claim


def _note_attempt(claim: str, cents: int) -> bool:
    """Whether this attempt is to block."""
    with books.path.with_name("attempts.txt").open("a+") as attempts:
        attempts.seek(0)
        blocks = cents % BLOCKS_EVERY == 0 and claim not in attempts.read()
        attempts.write(f"{claim} {os.getpid()} {'blocks' if blocks else 'awaits'}\n")
    return blocks


@tool(effect="once", min_permission=3, timeout=TIMEOUT, reconcile=find_payment)
async def pay_claim(policy_id: str, amount: Decimal, ctx: ToolContext) -> Payment:
    """Pay a claim to the policy's holder.

    Args:
        policy_id: The policy's number.
        amount: How much, in the policy's currency.
    """
    if _note_attempt(ctx.run_id, int(amount * 100)):
        time.sleep(BLOCK_SECONDS)  # noqa: ASYNC251
    # A fault can fall before the money moves, and between that and the answer.
    await asyncio.sleep(0.4)
    payment: Payment = example_tools.pay_claim(policy_id, amount, ctx)
    await asyncio.sleep(0.2)
    return payment
