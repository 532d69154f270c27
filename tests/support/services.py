"""Programs that a test starts by hand, as a user would."""

import os
import socket
import subprocess
from contextlib import contextmanager

from tests.support.suites import wait_for


@contextmanager
def adapter_at(path, *argv, **env):
    """Runs an adapter on a Unix socket, and gives its address."""
    with running(*argv, NICEEVAL_LISTEN=f"unix:{path}", **env) as process:

        def listens():
            assert process.poll() is None, f"{argv} exited with {process.returncode}"
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(str(path)) == 0

        wait_for(listens)
        yield f"unix:{path}"


@contextmanager
def running(*argv, **env):
    with subprocess.Popen(argv, env=os.environ | env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
