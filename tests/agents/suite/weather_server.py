"""An MCP server over stdio, with one tool."""

import json
import os
import sys

TOOL = {
    "name": "forecast",
    "description": "The weather in a city.",
    "inputSchema": {"type": "object", "properties": {"city": {"type": "string"}}},
}


def answer(method, params):
    if method == "initialize":
        info = {"name": "weather", "version": "1"}
        result = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": info,
        }
    elif method == "tools/list":
        result = {"tools": [TOOL]}
    elif method == "tools/call":
        text = f"{os.environ['SKY']} in {params['arguments']['city']}"
        result = {"content": [{"type": "text", "text": text}]}
    else:
        return {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": result}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"]} | answer(request["method"], request.get("params"))
        print(json.dumps(reply), flush=True)
