"""Taking the pictures out of a tool's result, so that a model sees them as pictures and not as base64."""

import base64
import binascii
from typing import Any

from perdure.engine.steps.context import RunContext
from perdure.formats.image_types import MAX_BYTES
from perdure.spec.errors import Fault
from perdure.spec.values import Json

MAX_PICTURES = 8


def _is_picture(value: object) -> bool:
    return (
        isinstance(value, dict)
        and value.get("type") == "image"
        and isinstance(value.get("data"), str)
        and isinstance(value.get("media_type"), str)
    )


async def separate(ctx: RunContext, result: Any) -> tuple[Any, list[Json]]:
    """The result with a note in place of each picture, and the pictures."""
    pictures: list[Json] = []

    async def without(value: Any) -> Any:
        if _is_picture(value):
            if len(pictures) == MAX_PICTURES:
                return f"[A picture was left out: a result may have {MAX_PICTURES}.]"
            try:
                pictures.append(await _fit_to_send(ctx, value))
            except (Fault, binascii.Error):
                return "[A picture that could not be read.]"
            return f"[Picture {len(pictures)}]"
        if isinstance(value, dict):
            return {name: await without(item) for name, item in value.items()}
        return [await without(item) for item in value] if isinstance(value, list) else value

    return await without(result), pictures


async def _fit_to_send(ctx: RunContext, picture: Json) -> Json:
    media = await ctx.services.file_texts.picture(
        ctx.run.tenant, base64.b64decode(picture["data"]), picture["media_type"]
    )
    if not media.is_checked and not 0 < len(media.data) <= MAX_BYTES:
        raise Fault("unreadable_document", "It is no picture.")
    data = base64.b64encode(media.data).decode()
    return {"type": "image", "media_type": media.media_type, "data": data, "is_checked": media.is_checked}
