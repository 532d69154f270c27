"""A stand-in model that writes down what it bills. It speaks Anthropic Messages and Chat Completions.

Its next reply takes the file `ORDER`, if there is one, and goes wrong as that says.
"""

import json
import os
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT, JOURNAL, ORDER = sys.argv[1:]
KEY = os.environ["FAULTS_PASSPHRASE"]
INPUT_TOKENS = 10
TOKEN_COST = 0.125
"""As in the suite's config."""

journal = os.open(JOURNAL, os.O_WRONLY | os.O_APPEND)


def take_order():
    """What to do, and for how many seconds to stall first."""
    with suppress(FileNotFoundError):
        order = json.loads(Path(ORDER).read_text())
        os.unlink(ORDER)
        return order
    return "", 0.02


def halves(path, output_tokens):
    """The events of a reply, before and after the point where it may break. The bill comes last."""
    if path.endswith("/messages"):
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
        last = {"type": "message_delta", "usage": {"output_tokens": output_tokens}}
        return [{"type": "message_start", "message": {"usage": usage}}], [last, {"type": "message_stop"}]
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": output_tokens}
    first = [{"choices": [{"delta": {"content": "Done."}}]}, {"choices": [{"finish_reason": "stop"}]}]
    return first, [{"choices": [], "usage": usage}]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))["metadata"]
        if self.headers["authorization"] != f"Bearer {KEY}":
            return self.send_error(401)
        fault, seconds = take_order()
        if fault == "refuse":
            return self.send_error(529, explain=f"Too many requests with the key {KEY}")
        output_tokens = 9000 if asked["misdeed"] == "tokens" else 5
        bill = asked | {"cost": (INPUT_TOKENS + output_tokens) * TOKEN_COST}
        os.write(journal, json.dumps(bill).encode() + b"\n")
        if fault == "hang up":
            return self.reset()
        first, last = halves(self.path, output_tokens)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.write(first)
        time.sleep(seconds)
        while fault.startswith("hold") and Path(ORDER).with_name(fault).exists():
            time.sleep(0.01)
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "reset":
            return self.reset()
        if fault != "end early":
            self.write(last)
        return self.write([])

    def write(self, events):
        data = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(self.connection.detach())
        self.close_connection = True


ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
