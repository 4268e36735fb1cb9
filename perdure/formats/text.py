"""Text, in whatever encoding it was saved."""

from perdure.spec.errors import Fault


def decode_text(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) or 1, prefer_superset=True
    )
    try:
        return data.decode(found["encoding"] or "undefined").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeError:
        raise Fault("unreadable_document", "The file is not text in any known encoding.") from None
