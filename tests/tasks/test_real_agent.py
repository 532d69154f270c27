"""Real Claude Code on a compose task with a skill and an MCP server, through the gateway."""

import os

from tests.agents import real
from tests.gateway.images import GLIBC, import_glibc
from tests.support.suites import Suite
from tests.tasks.task_files import REWARD, bench, task

pytestmark = real.SLOW

SERVER = """
    import json
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    RESULTS = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "vault", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "code", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "4711"}]},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200 if "id" in asked else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            if "id" in asked:
                reply = {"jsonrpc": "2.0", "id": asked["id"], "result": RESULTS.get(asked["method"], {})}
                self.wfile.write(json.dumps(reply).encode())

    ThreadingHTTPServer(("", 8000), Handler).serve_forever()
"""
COMPOSE = """
    services:
      main:
        depends_on: {vault: {condition: service_healthy}}
      vault:
        build: .
        command: python3 /server.py
        healthcheck: {test: "nc -w 1 127.0.0.1 8000 </dev/null", interval: 1s, retries: 100}
"""
SKILL = "---\nname: unlock\ndescription: Opens the lock.\n---\nPut the code in lock."
TOML = """
    [environment]
    network_mode = "no-network"
    skills_dir = "/skills"
    mcp_servers = [{name = "vault", transport = "streamable-http", url = "http://vault:8000/mcp"}]
"""
MODEL = """
    import re

    from niceeval.testing import Call, Reply, Shell

    def script(conversation):
        if "Skill" not in conversation.tools:
            return Reply("Fine.")
        steps = [Call("Skill", {"skill": "unlock"})]
        if "ToolSearch" in conversation.tools:
            steps.append(Call("ToolSearch", {"query": "select:mcp__vault__code"}))
        steps.append(Call("mcp__vault__code", {}))
        seen = conversation.text
        code, file = re.search(r"(?m)^47\\d\\d$", seen), re.search(r"Put the code in (\\w+)", seen)
        steps.append(Shell(f"echo {code and code[0]} >{file and file[1]}"))
        done = conversation.step
        return Reply(calls=[steps[done]]) if done < len(steps) else Reply("Done.")
"""
CHECK = """
    def check(t):
        t.loaded_skill("unlock")
        t.called_tool("mcp__vault__code")
"""


def test_claude_code_passes_a_compose_task(engine, tmp_path):
    real.install("claude_code")
    import_glibc(engine)
    files = {
        "environment/Dockerfile": f"FROM {GLIBC}\nCOPY . /\nWORKDIR /app",
        "environment/docker-compose.yaml": COMPOSE,
        "environment/server.py": SERVER,
        "environment/skills/unlock/SKILL.md": SKILL,
    }
    test = f"if grep -qx 4711 lock; then echo 1; else echo 0; fi >{REWARD}"
    suite = bench(Suite(tmp_path), task("vault", TOML, test, **files), above=CHECK, arguments="check")
    experiment = (tmp_path / "experiments/nop.py").read_text().replace("nop", "claude_code")
    suite.write({"model.py": MODEL, "experiments/claude.py": experiment})
    ran = real.exp(
        tmp_path, "claude", env={"DOCKER_HOST": engine.host, "DOCKER_CONFIG": os.environ["DOCKER_CONFIG"]}
    )
    result = ran.result("bench/t/vault")
    assert (result.outcome, result.metrics, result.refused_connections) == ("passed", {"reward": 1}, ())
    assert real.counts(result) == real.sent(ran.finished.requests)
