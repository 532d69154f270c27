"""Runs real agents where they can reach nothing but a scripted model."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from niceeval.testing import Tokens
from tests.support.system import missing, need

# Nothing else listens in a fresh network namespace, so the port can be fixed.
PORT = 8765
URL = f"http://127.0.0.1:{PORT}"
OPENAI_URL = f"{URL}/v1"

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "PI_SKIP_VERSION_CHECK": "1",
    "LANGSMITH_TRACING": "false",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
}


@dataclass(frozen=True)
class Finished:
    returncode: int
    stdout: str
    stderr: str
    requests: list[dict]
    """What the model was asked: each a `niceeval.testing.Request`, as JSON."""

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def tokens(self):
        """All that the model reported."""
        return sum((Tokens(**request["tokens"]) for request in self.requests), Tokens())


def run_offline(*argv, script, cwd=None, env=None, path=(), input="", timeout=280, provider=None):
    """Runs a command beside the scripted model, in a network namespace that holds only loopback.

    `script` is a script file's path, or a list of rules as dicts. The command gets a fresh HOME, the
    variables of `ScriptedModel.env`, `env`, and nothing of ours; its PATH is `path`, this Python's
    folder and the system's. Install what it needs beforehand. `provider` is the one to behave like.
    """
    with tempfile.TemporaryDirectory(prefix="offline-") as name:
        folder = Path(name)
        home, record = folder / "home", folder / "requests.jsonl"
        home.mkdir()
        record.touch()
        if isinstance(script, list):
            rules, script = script, folder / "script.json"
            script.write_text(json.dumps(rules))
        model = [sys.executable, "-m", "niceeval.testing", script, "--port", PORT, "--record", record]
        model += ["--provider", provider] if provider else []
        search = os.pathsep.join(map(str, [*path, Path(sys.executable).parent, "/usr/bin", "/bin"]))
        base = {"HOME": home, "PATH": search, "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
        variables = {key: str(value) for key, value in (base | TELEMETRY_OFF | (env or {})).items()}
        code, stdout, stderr = _run([*_isolate(), *model, "--", *argv], cwd, variables, input, timeout)
        return Finished(code, stdout, stderr, [json.loads(line) for line in record.read_text().splitlines()])


def _isolate():
    unshare = [need("unshare"), "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        missing("this machine does not allow network namespaces")
    return [*unshare, "sh", "-c", '"$0" link set lo up && exec "$@"', need("ip")]


def _run(argv, cwd, env, input, timeout):
    # Files, not pipes: a server that the command leaves behind would hold a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        streams = {"stdin": subprocess.PIPE, "stdout": out, "stderr": err}
        child = subprocess.Popen(list(map(str, argv)), cwd=cwd, env=env, start_new_session=True, **streams)
        try:
            child.communicate(input.encode(), timeout=timeout)
        except subprocess.TimeoutExpired:
            err.write(f"\nKilled after {timeout} s.\n".encode())
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
        code = child.wait()
        out.seek(0)
        err.seek(0)
        return code, out.read().decode(errors="replace"), err.read().decode(errors="replace")
