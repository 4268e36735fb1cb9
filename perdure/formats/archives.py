"""The ZIP archives that office files are."""

import io
import zipfile

from perdure.spec.errors import Fault

MAX_EXPANDED_BYTES = 250_000_000


def check_expansion(data: bytes) -> None:
    if data.startswith(b"PK\3\4"):
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if size > MAX_EXPANDED_BYTES:
            limit = MAX_EXPANDED_BYTES // 1_000_000
            raise Fault("too_large", f"The file unpacks to {size // 1_000_000} MB; the limit is {limit} MB.")
