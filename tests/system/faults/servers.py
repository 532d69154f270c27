"""The programs that run beside the runner, and are started again when they die."""

import socket
import subprocess
import sys
from pathlib import Path

from tests.system.faults.wire import Wire


class Server:
    def __init__(self, port, arguments, env, log):
        self._port, self._command = port, [sys.executable, *arguments]
        self._options = {"env": env, "stdout": log, "stderr": log}
        self.process = subprocess.Popen(self._command, **self._options)

    def revive(self):
        if self.process.poll() is not None:
            self.process = subprocess.Popen(self._command, **self._options)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


class Replica(Server):
    """An adapter that runs by itself, behind a wire."""

    def __init__(self, number, agent, env, log):
        port = 7400 + number
        super().__init__(port, [agent], env | {"NICEEVAL_LISTEN": f"127.0.0.1:{port}"}, log)
        self.wire = Wire(("127.0.0.1", 0), ("127.0.0.1", port))
        self.address = "{}:{}".format(*self.wire.address)


class Model(Server):
    """The stand-in model of `model.py`."""

    def __init__(self, folder, env, log):
        port = 7399
        self.url = f"http://127.0.0.1:{port}/v1"
        self.journal, self.order = folder / "model-journal", folder / "model-order"
        self.journal.touch()
        program = Path(__file__).with_name("model.py")
        super().__init__(port, ["-I", "-S", program, str(port), self.journal, self.order], env, log)
