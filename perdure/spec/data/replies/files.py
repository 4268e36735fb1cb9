"""Replies about files."""

from typing import Annotated

from perdure.spec.data.replies import Closed, Doc


class FileView(Closed):
    id: str
    name: str
    media_type: str
    size: int
    user: str | None


class WorkspaceFile(Closed):
    path: str
    media_type: str
    size: int
    url: Annotated[str, Doc("It needs no credential, and lasts an hour.")]
