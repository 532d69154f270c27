"""Serves the page and its documents on loopback."""

from __future__ import annotations

import contextlib
import hmac
import json
import re
import secrets
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import unquote

from pydantic import ValidationError

from niceeval.model import UsageError
from niceeval.view.bundle import page
from niceeval.view.review import LabelRequest
from niceeval.view.site import Site

# Any port, for the sake of `ssh -L`. The name is what gives away a page that has rebound its DNS.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_DOCUMENTS = "/data/"
_LABELS = "/labels"
_MAX_REQUEST = 1 << 17
_CRASHED = b'{"unavailable": "This is a fault in niceeval. The terminal of `niceeval view` has the details."}'


class Server(ThreadingTCPServer):
    """An HTTP server for `site` on 127.0.0.1, which listens as soon as it is made.

    `port` 0 takes any free port. Labels are stored as `reviewer`'s, by default the user's.
    Raises OSError if the port is taken.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, site: Site, port: int = 0, reviewer: str | None = None) -> None:
        self.reviewer = reviewer
        self.token = secrets.token_urlsafe(24)
        """What a request must carry to add a label. It is never served."""
        self.site = site
        self.page = page("server")
        super().__init__(("127.0.0.1", port), _Handler)

    @property
    def url(self) -> str:
        """The address of the page."""
        return f"http://127.0.0.1:{self.server_address[1]}/"

    @property
    def review_url(self) -> str:
        """The address of the page for a reader who may add labels."""
        return f"{self.url}?token={self.token}"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The reader moved on.
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self._send(b"The viewer answers only at 127.0.0.1 and localhost.\n", status=HTTPStatus.FORBIDDEN)
        elif path == "/":
            self._send(self.server.page.html.encode(), "text/html")
        elif path.startswith(_DOCUMENTS):
            self._send_document(unquote(path.removeprefix(_DOCUMENTS)))
        else:
            self._send(b"There is nothing here.\n", status=HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        host, length = self.headers.get("Host", ""), self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > _MAX_REQUEST:
            self._refuse("The request is too large, or does not give its length.", HTTPStatus.BAD_REQUEST)
            return
        body, token = self.rfile.read(int(length)), self.headers.get("X-Niceeval-Token", "")
        if not _OWN_HOST.fullmatch(host) or self.headers.get("Origin") != f"http://{host}":
            self._refuse("Only the viewer's own page may add labels.", HTTPStatus.FORBIDDEN)
        elif not hmac.compare_digest(token.encode(), self.server.token.encode()):
            advice = "Open the link with a token that `niceeval view` printed when it last started."
            self._refuse(f"The token is not this server's. {advice}", HTTPStatus.FORBIDDEN)
        elif self.path != _LABELS:
            self._refuse("There is nothing here.", HTTPStatus.NOT_FOUND)
        else:
            self._add_label(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, to keep requests out of the user's terminal."""

    def _send_document(self, name: str) -> None:
        try:
            document = self.server.site.document(name)
        except Exception:
            self._send(_CRASHED, "application/json", HTTPStatus.INTERNAL_SERVER_ERROR)
            raise
        self._send(document, "application/json")

    def _add_label(self, body: bytes) -> None:
        try:
            request = LabelRequest.model_validate_json(body)
            self._send(self.server.site.label(request, self.server.reviewer), "application/json")
        except ValidationError as error:
            self._refuse(f"The request is not a label: {error.errors()[0]['msg']}.", HTTPStatus.BAD_REQUEST)
        except UsageError as error:
            self._refuse(str(error), HTTPStatus.BAD_REQUEST)

    def _refuse(self, reason: str, status: HTTPStatus) -> None:
        self._send(json.dumps({"unavailable": reason}).encode(), "application/json", status)

    def _send(self, body: bytes, kind: str = "text/plain", status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", f"{self.server.page.policy}; frame-ancestors 'none'")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)
