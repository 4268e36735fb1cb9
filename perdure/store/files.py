"""Uploaded files: their records in SQL, and their bytes in an object store."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url
from sqlalchemy import bindparam, select

from perdure.spec.errors import Fault, NotFound
from perdure.store.database import Database
from perdure.store.tables import files
from perdure.store.transaction import ownership


class File(Struct, frozen=True):
    id: str
    name: str
    media_type: str
    size: int
    tenant: str
    owner: str | None


_BY_ID = select(*(files.c[name] for name in File.__struct_fields__)).where(files.c.id == bindparam("id"))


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

    async def usable_by(self, tenant: str, user: str | None, file_id: str) -> File:
        """A user's work can use that user's files, and those that a key uploaded for no user."""
        file = await self.find(tenant, file_id)
        if file.owner not in (None, user):
            raise NotFound("file", file_id)
        return file

    async def read(self, file: File) -> bytes:
        return bytes(await (await self._objects.get_async(file.id)).bytes_async())
