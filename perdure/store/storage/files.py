"""Uploaded files: their records in SQL, and their bytes in an object store."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url
from sqlalchemy import bindparam, select

from perdure.spec.errors import Fault, NotFound
from perdure.store.database import Database
from perdure.store.tables import attachments, files
from perdure.store.transaction import Tx, ownership


class File(Struct, frozen=True):
    id: str
    name: str
    media_type: str
    size: int
    tenant: str
    owner: str | None


_BY_ID = select(*(files.c[name] for name in File.__struct_fields__)).where(files.c.id == bindparam("id"))


def _attachment_id(file: File, user: str | None) -> str:
    return hashlib.sha256(f"{file.id} {user}".encode()).hexdigest()[:32]


def note_attached(tx: Tx, attached: Iterable[File], user: str | None) -> None:
    for file in attached:
        if file.owner is None and user is not None:
            row = {"id": _attachment_id(file, user), "file_id": file.id}
            tx.insert_new(attachments, row | ownership(file) | {"owner": user})


def is_attached(tx: Tx, file: File, user: str | None) -> bool:
    return tx.row(select(attachments.c.id).where(attachments.c.id == _attachment_id(file, user))) is not None


def object_store(place: str | Path) -> ObjectStore:
    """A folder, or the URL of a bucket."""
    try:
        return LocalStore(place, mkdir=True) if isinstance(place, Path) else from_url(place)
    except (BaseError, ValueError) as error:
        raise Fault("bad_setting", f"Files cannot be kept in {place}: {str(error).partition(chr(10))[0]}") from None


class Files:
    def __init__(self, db: Database, place: str | Path) -> None:
        self._db = db
        self._objects = object_store(place)

    async def discard(self, file_id: str) -> None:
        with suppress(FileNotFoundError):
            await self._objects.delete_async(file_id)

    async def add(self, file: File, data: bytes) -> None:
        await self._objects.put_async(file.id, data)
        await self._db.write(lambda tx: tx.insert_new(files, structs.asdict(file) | ownership(file)))

    async def find(self, tenant: str | None, file_id: str) -> File:
        """With no tenant, the caller has checked a signed link."""
        row = await self._db.read(lambda tx: tx.row(_BY_ID, id=file_id)) if file_id.isalnum() else None
        if row is None or tenant not in (None, row.tenant):
            raise NotFound("file", file_id)
        return File(*row)

    async def usable_by(self, tenant: str, user: str | None, file_id: str, by_end_user: bool = False) -> File:
        """A user's work can use that user's files, and those that a key uploaded for no user.

        What the user begins themselves reaches one of the latter only once a key has attached it for them.
        """
        file = await self.find(tenant, file_id)
        is_withheld = by_end_user and file.owner is None and not await self._db.read(is_attached, file, user)
        if file.owner not in (None, user) or is_withheld:
            raise NotFound("file", file_id)
        return file

    async def read(self, file: File) -> bytes:
        return bytes(await (await self._objects.get_async(file.id)).bytes_async())
