"""The console: server-rendered pages over the HTTP API, and so under exactly its permissions."""

from perdure.console import assets, pages, signing_in

ROUTERS = [assets.routes, signing_in.routes, pages.routes]
