"""Taking the pictures out of a tool's result, so that a model sees them as pictures and not as base64."""

import base64
import binascii
from typing import Any

from perdure.runtime.services import Services
from perdure.spec.errors import Fault
from perdure.spec.values import Json

MAX_PICTURES = 8
# A larger one is scaled down to the most that models look at, since it is sent again with every later request.
MAX_KEPT_CHARACTERS = 700_000
SIDE = 1568
_TAKEN_BY_ALL = ("image/png", "image/jpeg", "image/gif", "image/webp")


def _is_picture(value: object) -> bool:
    return (
        isinstance(value, dict)
        and value.get("type") == "image"
        and isinstance(value.get("data"), str)
        and isinstance(value.get("media_type"), str)
    )


async def separate(services: Services, result: Any) -> tuple[Any, list[Json]]:
    """The result with a note in place of each picture, and the pictures."""
    pictures: list[Json] = []

    async def without(value: Any) -> Any:
        if _is_picture(value):
            if len(pictures) == MAX_PICTURES:
                return f"[A picture was left out: a result may have {MAX_PICTURES}.]"
            try:
                pictures.append(await _fit_to_send(services, value))
            except (Fault, binascii.Error):
                return "[A picture that could not be read.]"
            return f"[Picture {len(pictures)}]"
        if isinstance(value, dict):
            return {name: await without(item) for name, item in value.items()}
        return [await without(item) for item in value] if isinstance(value, list) else value

    return await without(result), pictures


async def _fit_to_send(services: Services, picture: Json) -> Json:
    from perdure.formats.previews import picture_of

    data = base64.b64decode(picture["data"])
    media_type = picture["media_type"]
    if not data or media_type not in _TAKEN_BY_ALL or len(picture["data"]) > MAX_KEPT_CHARACTERS:
        data = await services.file_texts.processes.run(picture_of, data, SIDE, seconds=30)
        media_type = "image/jpeg"
    return {"type": "image", "media_type": media_type, "data": base64.b64encode(data).decode()}
