"""A stand-in for a judge's endpoint, which can also misbehave in ways that the scripted model cannot."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(*calls, text=None, usage=USAGE):
    """Each call is a tool's name and its arguments."""
    tool_calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
        for n, (name, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    return Response({"choices": [{"message": message}], "usage": usage})


def verdict(choice, reasons="Because.", **more):
    return completion(("select_choice", {"reasons": reasons, "choice": choice}), **more)


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


@contextmanager
def stand_in(*replies):
    """Each reply is a `Response`, or a function from the request's body to one. The last is repeated."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            reply = replies[min(len(server.bodies), len(replies) - 1)]
            server.bodies.append(body)
            server.headers.append({name.lower(): value for name, value in self.headers.items()})
            response = reply(body) if callable(reply) else reply
            data = _text(response.body).encode()
            with suppress(ConnectionError):
                self.send_response(response.status)
                fixed = {"content-type": "application/json", "content-length": str(len(data))}
                for name, value in (fixed | response.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.bodies, server.headers = [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
