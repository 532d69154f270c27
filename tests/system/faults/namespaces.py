"""Namespaces that keep a test's processes off the network, and tell them from everyone else's."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path


def isolated(*more):
    """The start of a command that runs the rest with only loopback, and with mounts of its own."""
    from tests.support.system import missing, need  # pytest, which a trial's own process does without

    unshare = [need("unshare"), "--net", "--mount", *more, *(["--map-root-user"] if os.geteuid() else [])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        missing("this machine does not allow these namespaces")
    return [*unshare, "sh", "-c", '"$0" link set lo up && exec "$@"', need("ip")]


def neighbours(pid, kind="net"):
    """The command line, by id, of each other living process in that process's namespace."""
    namespace, found = os.readlink(f"/proc/{pid}/ns/{kind}"), {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(entry.name) != pid and os.readlink(entry / "ns" / kind) == namespace:
                found[int(entry.name)] = (entry / "cmdline").read_text(errors="replace").replace("\0", " ")
    return found


def send(pid, number):
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def end_neighbours(pid, kind="net"):
    """Only for a namespace that the caller made, where all that runs is the caller's."""
    assert os.readlink(f"/proc/{pid}/ns/{kind}") != os.readlink(f"/proc/{_outsider(pid)}/ns/{kind}")
    while found := neighbours(pid, kind):
        for other in found:
            send(other, signal.SIGKILL)
        time.sleep(0.05)


def _outsider(pid):
    """Its parent, which made the namespace and stayed out of it."""
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
