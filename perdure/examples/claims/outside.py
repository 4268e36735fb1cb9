"""A mail server and a text-message gateway on loopback, so that the example needs no outside service.

What they receive lands in the app's data folder, under mail/ and texts/.
"""

import asyncio
import hashlib
import hmac
import secrets
from pathlib import Path

from aiohttp import web
from aiosmtpd.smtp import SMTP, Envelope

from perdure.toolkit.webhooks import signature


class Outside:
    smtp_url = sms_url = ""
    sms_secret = secrets.token_hex(24)

    async def start(self, folder: Path) -> None:
        self._folder = folder
        for name in ("mail", "texts"):
            (folder / name).mkdir(exist_ok=True)
        self._mail = await asyncio.get_running_loop().create_server(
            lambda: SMTP(self, hostname="localhost"), "127.0.0.1", 0
        )
        self.smtp_url = f"smtp://127.0.0.1:{self._mail.sockets[0].getsockname()[1]}"
        gateway = web.Application()
        gateway.router.add_post("/", self._take_text)
        self._gateway = web.AppRunner(gateway, access_log=None)
        await self._gateway.setup()
        await web.TCPSite(self._gateway, "127.0.0.1", 0).start()
        self.sms_url = f"http://127.0.0.1:{self._gateway.addresses[0][1]}/"

    async def stop(self) -> None:
        self._mail.close()
        await self._gateway.cleanup()

    async def handle_DATA(self, server: object, session: object, envelope: Envelope) -> str:
        (self._folder / "mail" / f"{secrets.token_hex(8)}.eml").write_bytes(envelope.original_content or b"")
        return "250 OK"

    async def _take_text(self, request: web.Request) -> web.Response:
        body = await request.read()
        message_id = request.headers["webhook-id"]
        expected = signature(self.sms_secret, message_id, int(request.headers["webhook-timestamp"]), body)
        if not hmac.compare_digest(expected, request.headers["webhook-signature"]):
            return web.Response(status=401)
        # Named for the message's id, so that one which is sent again arrives once.
        (self._folder / "texts" / f"{hashlib.sha256(message_id.encode()).hexdigest()[:16]}.json").write_bytes(body)
        return web.Response()
