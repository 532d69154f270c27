"""Runs a command beside an MCP server, Google's token service, and a proxy that ends TLS."""

import json
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, Request, build_opener

import trustme

TOOL = {
    "name": "forecast",
    "description": "The weather.",
    "inputSchema": {"type": "object", "properties": {}},
}
authority = trustme.CA()


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", kind="application/json"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(*((200, b"subject") if self.path.endswith("/subject") else (405,)))

    def do_CONNECT(self):
        if self.path != "model.test:443":
            self.answer(403)
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("model.test").configure_cert(context)
        Handler(context.wrap_socket(self.connection, server_side=True), self.client_address, self.server)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path.endswith("/token"):
            return self.answer(
                200, {"access_token": "from-google", "token_type": "Bearer", "expires_in": 3600}
            )
        if self.path != "/mcp":
            onward = Request(f"http://127.0.0.1:8765{self.path}", body, dict(self.headers))
            with build_opener(ProxyHandler({})).open(onward) as reply:
                return self.answer(200, reply.read(), reply.headers["content-type"])
        if self.headers["authorization"] != "Bearer mcp-secret-4711":
            return self.answer(401)
        message = json.loads(body)
        if "id" not in message:
            return self.answer(202)
        result = {"tools": [TOOL]} if message["method"] == "tools/list" else {}
        if message["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "weather", "version": "1"}}
            result = about | {"protocolVersion": message["params"]["protocolVersion"]}
        return self.answer(200, {"jsonrpc": "2.0", "id": message["id"], "result": result})

    def log_message(self, *_):
        pass


authority.cert_pem.write_to_path("ca.pem")
threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 8766), Handler).serve_forever, daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:]).returncode)
