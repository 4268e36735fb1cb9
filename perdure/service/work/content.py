"""The content of an incoming message."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, StrictBool, Tag

from perdure.service.callers import Caller
from perdure.service.inputs import Body, Text
from perdure.spec.data.messages import Content, text_of
from perdure.spec.errors import Invalid, NotFound
from perdure.spec.scalars import ExternalId
from perdure.spec.values import Json
from perdure.store.storage.files import File, Files


class TextBlock(Body):
    type: Literal["text"]
    text: Text


class FileBlock(Body):
    """Binary content goes by reference, to an upload from POST /v1/files."""

    type: Literal["image", "audio", "file"]
    file: ExternalId


class DataBlock(Body):
    type: Literal["data"]
    data: Json


class ConfirmationBlock(Body):
    """A button's answer to the `confirmation` of the last reply."""

    type: Literal["confirmation"]
    id: ExternalId
    agree: StrictBool


Block = Annotated[TextBlock | FileBlock | DataBlock | ConfirmationBlock, Field(discriminator="type")]
Incoming = Annotated[
    Annotated[Text, Tag("")] | Annotated[list[Block], Field(min_length=1, max_length=100), Tag(" ")],
    Discriminator(lambda value: " " if isinstance(value, list) else ""),
]


async def resolve(
    content: str | list[Block], files: Files, caller: Caller, user: str | None
) -> tuple[Content, list[File]]:
    """The content as it is stored, with the name and type of each file, or as a string if it is only text."""
    if isinstance(content, str):
        return content, []
    if sum(isinstance(block, ConfirmationBlock) for block in content) > 1:
        raise Invalid([("content", "may hold only one confirmation")])
    attached = []
    blocks: list[Json] = []
    for position, block in enumerate(content):
        blocks.append(dict(block))
        if isinstance(block, FileBlock):
            try:
                file = await files.usable_by(caller.tenant, user, block.file, by_end_user=caller.owner is not None)
            except NotFound as missing:
                raise Invalid([(f"content.{position}.file", missing.message)]) from None
            if block.type != "file" and not file.media_type.startswith(f"{block.type}/"):
                raise Invalid([(f"content.{position}.type", f"is {block.type}, but the file is {file.media_type}")])
            blocks[-1] |= {"name": file.name, "media_type": file.media_type}
            attached.append(file)
    return text_of(blocks) if all(block["type"] == "text" for block in blocks) else blocks, attached
