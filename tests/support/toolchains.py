"""Runtimes that real agents need, installed once into the git-ignored .tools/."""

import fcntl
import shutil
import subprocess
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path

from tests.support.system import REPO, need

TOOLS = REPO / ".tools"


@contextmanager
def _locked(name):
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install_once(name: str, install: Callable[[Path], object]) -> Path:
    """The folder .tools/NAME, which `install(folder)` makes unless an earlier call has.

    Safe across processes. Put a version or a lock file's hash in the name to install afresh.
    """
    folder, done = TOOLS / name, TOOLS / f"{name}.done"
    with _locked(name):
        if not (done.exists() and folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            done.touch()
    return folder


def run_installer(*argv, **options):
    """Runs a package manager, and quotes it when it fails."""
    done = subprocess.run([str(arg) for arg in argv], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"


def from_conda_forge(name: str, *packages: str) -> Path:
    """The folder that holds the programs of `packages`, installed once as .tools/NAME."""

    def install(folder):
        channel = ("--override-channels", "--channel", "conda-forge")
        # A second micromamba would rewrite the cached index while the first one reads it.
        with _locked("micromamba"):
            run_installer(need("micromamba"), "create", "--yes", "--prefix", folder, *channel, *packages)

    return install_once(name, install) / "bin"


def node22() -> Path:
    """The folder that holds `node` and `npm` of Node 22."""
    return from_conda_forge("node22", "nodejs=22")


def ripgrep() -> Path:
    """The folder that holds `rg`."""
    return from_conda_forge("ripgrep", "ripgrep")


def docker_compose() -> Path:
    """The folder that holds `docker-compose`."""
    return from_conda_forge("docker-compose", "docker-compose")


def docker_buildx() -> Path:
    """The folder that holds `docker-buildx`."""
    return from_conda_forge("docker-buildx", "docker-buildx")


def python312() -> Path:
    """The folder that holds `python3.12`."""
    return from_conda_forge("python312", "python=3.12")


def newest_python() -> Path:
    """The newest Python that niceeval is tested on."""
    return from_conda_forge("python315", "python=3.15") / "python3"
