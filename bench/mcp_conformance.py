"""Runs the MCP conformance suite against /mcp.

python -m bench.mcp_conformance

The suite sends no credential, so a proxy on loopback adds one. Scenarios that call for its own fixture tools, prompts
or resources are left out, since they test a server that was written for it.
"""

import subprocess
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from perdure.cli.examples import EXAMPLES
from perdure.testing import serve
from perdure.testing.background import in_background
from tests.support import node_packages

SCENARIOS = ("server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection")


@asynccontextmanager
async def signing_proxy(url, key):
    async def forward(request):
        headers = {**request.headers, "Authorization": f"Bearer {key}"}
        async with aiohttp.request(request.method, f"{url}/mcp", data=await request.read(), headers=headers) as reply:
            return web.Response(body=await reply.read(), status=reply.status, content_type=reply.content_type)

    runner = web.ServerRunner(web.Server(forward))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield runner.addresses[0][1]
    await runner.cleanup()


if __name__ == "__main__":
    folder, environment = node_packages("conformance", "@modelcontextprotocol/conformance@0.1.16")
    with serve(EXAMPLES / "hello") as app, in_background(signing_proxy(app.stack.url, app.stack.key)) as (port, _):
        for scenario in SCENARIOS:
            command = [
                "node_modules/.bin/conformance",
                "server",
                "--url",
                f"http://127.0.0.1:{port}/mcp",
                "--scenario",
                scenario,
            ]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            print(
                scenario,
                *(
                    line
                    for line in done.stdout.splitlines()
                    if "Passed" in line or "FAILURE" in line or "WARNING" in line
                ),
            )
