"""Each SDK's scripted agent, built on first use, as a command or as a running endpoint."""

import fcntl
import functools
import json
import os
import queue
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from niceeval.protocol.v1 import agent_pb2 as pb
from niceeval.protocol.v1.agent_pb2_grpc import AgentServiceStub
from tests.support.suites import wait_for
from tests.support.system import REPO, free_port, need

SDKS = ("python", "node", "go")


@functools.cache
def scripted_command(sdk):
    """A tuple of arguments, for a name in SDKS."""
    if sdk == "python":
        return (sys.executable, "-m", "niceeval_sdk.scripted")
    program = need(sdk)
    _build(f"sdk_{sdk}")
    if sdk == "node":
        return (program, str(REPO / "sdk_node/dist/scripted.js"))
    return (str(REPO / ".tools/bin/scripted-go"),)


def _build(folder):
    (REPO / ".tools").mkdir(exist_ok=True)
    # Parallel test workers would otherwise write the same files at once.
    with open(REPO / ".tools" / f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        made = subprocess.run([need("make"), "-C", REPO / folder, "build"], capture_output=True, text=True)
    assert made.returncode == 0, f"make -C {folder} build failed:\n{made.stdout}{made.stderr}"


class Served:
    """A scripted agent started by hand, on loopback. It is listening once made, and `with` ends it."""

    def __init__(self, sdk, address=None, **env):
        self.address = address or f"127.0.0.1:{free_port()}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed on leaving
        given = {name: str(value) for name, value in {"NICEEVAL_LISTEN": self.address, **env}.items()}
        self.process = subprocess.Popen(
            scripted_command(sdk),
            env=os.environ | given,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )
        try:
            wait_for(lambda: "is listening" in self.log or self.process.poll() is not None)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._log.close()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def health(self):
        with grpc.insecure_channel(self.address) as channel:
            status = HealthStub(channel).Check(HealthCheckRequest(), timeout=60).status
        return HealthCheckResponse.ServingStatus.Name(status)

    def counts(self):
        """The `counts` step's answer, without the attempt that asks. It needs room, and no TLS or token."""
        id, requests = secrets.token_hex(16), queue.SimpleQueue()
        requests.put(pb.SetupRequest(start=pb.AttemptStart(attempt_id=id)))
        with grpc.insecure_channel(self.address) as channel, ExitStack() as stack:
            stack.callback(requests.put, None)
            stub = AgentServiceStub(channel)
            lease = stub.Setup(iter(requests.get, None), timeout=60)
            assert next(lease).HasField("ready")
            *_, last = stub.Send(pb.SendRequest(attempt_id=id, turn=1, text='[{"do": "counts"}]'), timeout=60)
            list(stub.Teardown(pb.TeardownRequest(attempt_id=id), timeout=60))
        [counts] = json.loads(last.end.data_json)
        return counts | {"open": counts["open"] - 1}
