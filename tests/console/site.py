"""A customer's web site, on an origin of its own, with one page and a route that gives tokens."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

# Styles that would wreck a widget which they could reach.
STYLES = """
html { font-size: 40px; }
* { color: red !important; letter-spacing: 4px !important; text-transform: uppercase !important; }
button, textarea, dialog, perdure-chat { display: none !important; }
"""


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.api, self.user, self.expires_in, self.language = None, None, 3600, "en"
        self.attributes = 'data-token-url="/token" data-handover'
        self.tokens_given = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    @property
    def perdure(self):
        return str(self.api.http.base_url).rstrip("/")

    def token(self):
        if self.user is None:
            return 401, "application/json", "{}"
        try:
            made = self.api.post("/v1/tokens", user=self.user, expires_in=self.expires_in)
        except httpx2.TransportError:
            return 502, "text/plain", "Perdure is away."
        self.tokens_given += 1
        return 200, "application/json", json.dumps(made)

    def page(self):
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        script = f'<script src="{self.perdure}/widget.js" {self.attributes}></script>'
        styles = '<link rel="stylesheet" href="/styles">'
        return 200, "text/html", f'<!doctype html><html lang="{self.language}">{head}{styles}{script}<h1>Shop</h1>'


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        routes = {"/token": site.token, "/styles": lambda: (200, "text/css", STYLES)}
        status, media_type, body = routes.get(self.path, site.page)()
        policy = f"default-src 'self'; script-src {site.perdure}; connect-src 'self' {site.perdure}"
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Security-Policy", f"{policy}; require-trusted-types-for 'script'")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass
