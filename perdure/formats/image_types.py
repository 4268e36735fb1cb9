"""Which pictures every model's server takes as they are."""

import io
import warnings

# A larger one is scaled down to the most that models look at, since it is sent again with every later request.
MAX_BYTES = 500_000
MAX_SIDE = 2000
SCALED_SIDE = 1568
_TAKEN_BY_ALL = ("PNG", "JPEG", "GIF", "WEBP")


def type_if_sendable(data: bytes) -> str | None:
    """Its true media type, from its header, whatever it was called. None if it must first be converted."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_TAKEN_BY_ALL) as image:
            return image.get_format_mimetype() if len(data) <= MAX_BYTES and max(image.size) <= MAX_SIDE else None
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
