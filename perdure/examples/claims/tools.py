import hashlib
import os
import sqlite3
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from books import POLICY, Books
from outside import Outside
from pydantic import BaseModel, Field

from perdure import AppContext, FileId, ToolContext, ToolError, on_shutdown, on_startup, tool
from perdure.toolkit import Receipt, email_tool, webhook_tool
from perdure.toolkit import read_receipt as read_receipt

SURE = 0.9

books = Books()
outside = Outside()


class ClaimRequest(BaseModel):
    policy_id: str = Field(pattern=r"^P-\d{4}$", description="Your policy number")
    receipt: FileId = Field(description="The receipt")


class Upload(BaseModel):
    policy_id: str
    sha256: str


class Ruling(BaseModel):
    channel: Literal["fast", "manual"]
    amount: Decimal | None
    currency: str
    reasons: list[str]


class Payment(BaseModel):
    payment_id: str
    amount: Decimal
    currency: str


@on_startup
async def connect(app: AppContext) -> None:
    books.open(app.data / "books.db")
    await outside.start(app.data)


@on_shutdown
async def disconnect() -> None:
    await outside.stop()


def _money(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)


def _policy(db: sqlite3.Connection, ctx: ToolContext, policy_id: str) -> sqlite3.Row:
    policy: sqlite3.Row | None = db.execute(POLICY, (ctx.tenant, ctx.user, policy_id)).fetchone()
    if policy is None:
        raise ToolError("policy_not_found", f"You have no policy {policy_id}.")
    return policy


@tool(effect="read")
def take_upload(policy_id: str, file: FileId, ctx: ToolContext) -> Upload:
    """Check that the policy and the file are this customer's, and take the file's fingerprint.

    Args:
        policy_id: The policy's number.
        file: The uploaded receipt.
    """
    with books.transaction() as db:
        _policy(db, ctx, policy_id)
    return Upload(policy_id=policy_id, sha256=hashlib.sha256(ctx.wait(ctx.files.get(file)).data).hexdigest())


def _seen_before(db: sqlite3.Connection, ctx: ToolContext, upload: Upload, receipt: Receipt) -> bool:
    """Notes the receipt for this claim. A second photo of it has other bytes, but the same day and total."""
    marks = [upload.sha256, *([f"{receipt.date} {receipt.total}"] if receipt.total else [])]
    db.executemany(
        "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?)", [(ctx.tenant, mark, ctx.run_id) for mark in marks]
    )
    query = "SELECT 1 FROM receipts WHERE tenant = ? AND mark = ? AND claim != ?"
    return any(db.execute(query, (ctx.tenant, mark, ctx.run_id)).fetchone() for mark in marks)


@tool(effect="idempotent")
def check_cover(upload: Upload, receipt: Receipt, ctx: ToolContext) -> Ruling:
    """Apply the underwriting rules. A claim with no reason for doubt goes by the fast channel.

    Args:
        upload: The policy and the file's fingerprint.
        receipt: What was read from the receipt.
    """
    with books.transaction() as db:
        policy = _policy(db, ctx, upload.policy_id)
        duplicate = _seen_before(db, ctx, upload, receipt)
    total = receipt.total or Decimal(0)
    currency = policy["currency"]
    limit = _money(policy["fast_limit"])
    age = (date.today() - receipt.date).days if receipt.date else None
    oldest = policy["max_age_days"]
    foreign = receipt.currency not in (None, currency)
    doubts = {
        "No total could be read.": not total,
        "The total could not be read with certainty.": total and receipt.confidence < SURE,
        f"The receipt's currency is {receipt.currency}. Convert the amount to {currency} before approving.": foreign,
        f"The total is over the fast limit of {limit}.": total > limit,
        f"The total is over the remaining cover of {_money(policy['left'])}.": total > _money(policy["left"]),
        "This looks like a duplicate of a receipt in an earlier claim.": duplicate,
        "The receipt is dated in the future.": age is not None and age < -1,
        f"The receipt has no date, or is over {oldest} days old.": oldest is not None and (age is None or age > oldest),
    }
    reasons = [reason for reason, applies in doubts.items() if applies]
    return Ruling(channel="manual" if reasons else "fast", amount=receipt.total, currency=currency, reasons=reasons)


def find_payment(policy_id: str, ctx: ToolContext) -> Payment:
    """After a crash in the middle of a payment, the ledger says whether it was made."""
    with books.transaction() as db:
        row = db.execute("SELECT id, cents FROM payments WHERE reference = ?", (ctx.idempotency_key,)).fetchone()
        if row is None:
            raise ToolError("not_paid", "The ledger has no such payment.", retryable=True)
        currency = _policy(db, ctx, policy_id)["currency"]
    return Payment(payment_id=f"PAY-{row['id']:06}", amount=_money(row["cents"]), currency=currency)


@tool(effect="once", min_permission=3, timeout=15, reconcile=find_payment)
def pay_claim(policy_id: str, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)], ctx: ToolContext) -> Payment:
    """Pay a claim to the policy's holder.

    Args:
        policy_id: The policy's number.
        amount: How much, in the policy's currency.
    """
    with books.transaction() as db:
        policy = _policy(db, ctx, policy_id)
        cents = int(amount * 100)
        if cents > policy["left"]:
            raise ToolError("over_cover", f"The policy has only {_money(policy['left'])} of cover left.")
        row = (ctx.tenant, policy_id, ctx.run_id, cents, ctx.idempotency_key)
        paid = db.execute(
            "INSERT INTO payments (tenant, policy_id, claim, cents, reference) VALUES (?, ?, ?, ?, ?)", row
        )
    return Payment(payment_id=f"PAY-{paid.lastrowid:06}", amount=_money(cents), currency=policy["currency"])


send_text = webhook_tool(
    name="send_text",
    description="Send the customer a text message.",
    url=lambda: os.environ.get("CLAIMS_SMS_URL") or outside.sms_url,
    secret=lambda: os.environ.get("CLAIMS_SMS_SECRET") or outside.sms_secret,
)

archive_claim = email_tool(
    name="archive_claim",
    description="Mail a paid claim to the archive.",
    server=lambda: os.environ.get("CLAIMS_SMTP_URL") or outside.smtp_url,
    sender="claims@example.com",
    to=os.environ.get("CLAIMS_ARCHIVE_ADDRESS", "archive@example.com"),
)
