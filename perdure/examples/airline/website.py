"""The airline's own site, with the desk inside it. In this folder, run: uvicorn website:site"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse

import perdure

PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<title>Your trips</title>
<h1>Your trips</h1>
<script src="/desk/widget.js" data-token-url="/chat-token" data-handover="true" defer></script>
</html>"""

desk = perdure.start(Path(__file__).parent)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with desk:
        yield


site = FastAPI(lifespan=lifespan)
site.mount("/desk", desk.asgi)


def signed_in_user() -> str:
    """Everyone is the demo's customer. Put your own sign-in here before anyone else can reach the site."""
    return "demo"


@site.get("/")
async def home() -> HTMLResponse:
    return HTMLResponse(PAGE)


@site.get("/chat-token")
async def chat_token(user: Annotated[str, Depends(signed_in_user)]) -> dict[str, str]:
    return {"token": (await desk.client.create_token(user))["token"]}
