"""Tools that are ready to import into an app's tools.py."""

from perdure.toolkit.mail import email_tool
from perdure.toolkit.receipts import Receipt, read_receipt
from perdure.toolkit.tables import Table, read_tables
from perdure.toolkit.webhooks import webhook_tool

__all__ = ["Receipt", "Table", "email_tool", "read_receipt", "read_tables", "webhook_tool"]
