"""Reading the encrypted payloads of Temporal's histories."""

from temporalio.api.common.v1 import Payload

from perdure.service.actions import Action
from perdure.service.calls import AllowedCall, requires


@requires(Action.DECRYPT)
async def decrypt_payloads(call: AllowedCall, payloads: list[Payload]) -> list[Payload]:
    codec = call.process.temporal.client.data_converter.payload_codec
    return await codec.decode(payloads) if codec else payloads
