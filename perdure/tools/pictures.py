"""A picture in a tool's result."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Picture(BaseModel):
    """A picture that a tool returns, alone or anywhere within its result. A model that takes images is shown it."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    data: bytes = Field(repr=False)
    """The contents of the image file. In JSON, it is base64."""
    media_type: str = Field(pattern=r"^image/[\w.+-]+$")
    """Its media type, such as `image/png`."""
    type: Literal["image"] = "image"
    """Marks it as a picture in JSON."""
