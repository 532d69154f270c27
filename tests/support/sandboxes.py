"""A Docker engine of the tests' own, and ways to see what a sandbox left behind."""

import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import docker
import pytest

from tests.support.system import missing, need
from tests.support.toolchains import docker_buildx, docker_compose

BUSYBOX = "niceeval-test-busybox"
"""Root, with BusyBox and nothing else."""
OTHER_USER = "niceeval-test-user"
"""The same, as user 1234 at home in /srv/dev, with a WORKDIR that root owns."""


@dataclass
class Engine:
    host: str
    pid: int
    api: docker.APIClient

    def containers(self):
        return self.api.containers(all=True)


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def processes_with(text):
    """The living processes that have `text` in their command line or environment."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if text.encode() in (entry / "cmdline").read_bytes() + (entry / "environ").read_bytes():
                found.append(int(entry.name))
    return found


def busybox_files():
    """A root file system, as a tar archive."""
    program = need("busybox")
    applets = subprocess.run([program, "--list"], capture_output=True, text=True, check=True).stdout.split()
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:

        def add(name, data=b"", **fields):
            entry = tarfile.TarInfo(name)
            for field, value in {"size": len(data), "mode": 0o755, **fields}.items():
                setattr(entry, field, value)
            archive.addfile(entry, io.BytesIO(data))

        for folder in ("bin", "etc", "root", "app", "srv"):
            add(folder, type=tarfile.DIRTYPE)
        add("tmp", type=tarfile.DIRTYPE, mode=0o1777)
        add("srv/dev", type=tarfile.DIRTYPE, uid=1234, gid=1234)
        add("etc/passwd", b"root:x:0:0::/root:/bin/sh\ndev:x:1234:1234::/srv/dev:/bin/sh\n")
        add("bin/busybox", Path(program).read_bytes())
        for applet in set(applets) - {"busybox"}:
            add(f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
    return buffer.getvalue()


def import_python(engine, name):
    """Makes an image of BusyBox and the system's Python, to stand in for one that cannot be pulled."""
    python = shutil.which("python3", path="/usr/bin") or missing("the system has no python3")
    ask = [python, "-c", "import os; print(os.path.dirname(os.__file__))"]
    library = subprocess.run(ask, capture_output=True, text=True, check=True).stdout.strip()
    linked = subprocess.run(["ldd", python], capture_output=True, text=True, check=True).stdout
    buffer = io.BytesIO(busybox_files())
    with tarfile.open(fileobj=buffer, mode="a", dereference=True) as archive:
        for path in (python, *re.findall(r"/\S+", linked)):
            archive.add(path)
        for path in (*Path(library).rglob("*.py"), *Path(library).glob("lib-dynload/*.so")):
            archive.add(path)
    engine.api.import_image_from_data(buffer.getvalue(), *name.split(":"))


@contextmanager
def _docker_plugins(config):
    (config / "cli-plugins").mkdir(parents=True)
    for program in (docker_compose() / "docker-compose", docker_buildx() / "docker-buildx"):
        (config / "cli-plugins" / program.name).symlink_to(program)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("DOCKER_CONFIG", str(config))
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{docker_compose()}")
        yield


@contextmanager
def docker_engine():
    """Runs dockerd in a network namespace that leads nowhere, with the two images above.

    Meanwhile DOCKER_CONFIG names a folder with the Compose and buildx plugins, and Compose is on the PATH.
    """
    dockerd = need("dockerd")
    if os.geteuid() != 0:
        missing("starting dockerd needs root")
    with tempfile.TemporaryDirectory(prefix="dockerd-") as root, _docker_plugins(Path(root, "config")):
        host = f"unix://{root}/socket"
        settings = {"hosts": [host], "data-root": f"{root}/data", "exec-root": f"{root}/run"}
        Path(root, "daemon.json").write_text(json.dumps(settings | {"iptables": False, "ip-masq": False}))
        script = f'mount -t tmpfs none /run && {need("ip")} link set lo up && exec "$@"'
        isolated = ["setpriv", "--pdeathsig", "TERM", "unshare", "--net", "--mount", "sh", "-c", script, "sh"]
        with open(f"{root}/log", "wb") as log:
            daemon = subprocess.Popen(
                [*isolated, dockerd, "--config-file", f"{root}/daemon.json"],
                stdout=log,
                stderr=log,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            )
        try:
            wait_for(lambda: Path(root, "socket").exists() or daemon.poll() is not None, "dockerd")
            assert daemon.poll() is None, Path(root, "log").read_text()
            with docker.APIClient(host, timeout=200) as api:
                files = busybox_files()
                api.import_image_from_data(files, BUSYBOX)
                api.import_image_from_data(files, OTHER_USER, changes=["USER dev", "WORKDIR /app"])
                yield Engine(host, daemon.pid, api)
        finally:
            daemon.terminate()
            daemon.wait()
