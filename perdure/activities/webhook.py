"""Telling the operator's webhook about a review or a run."""

from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.runtime.services import Services
from perdure.spec.values import digest
from perdure.toolkit.webhooks import send_webhook
from perdure.tools.context import ToolError


async def announce(services: Services, body: str) -> str:
    url = services.settings.webhook_url
    secret = services.settings.webhook_secret
    if url is None or secret is None:
        return "no webhook is set"
    try:
        await send_webhook(url, secret.get_secret_value(), digest(activity.info().workflow_id), body.encode())
    except ToolError as error:
        raise ApplicationError(error.message) from None
    return "delivered"
