"""Runtimes that real agents need, installed once into the git-ignored .tools/."""

import fcntl
import functools
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from tests.support.system import REPO, need

TOOLS = REPO / ".tools"


def install_once(name: str, install: Callable[[Path], object]) -> Path:
    """The folder .tools/NAME, which `install(folder)` makes unless an earlier call has.

    Safe across processes. Put a version or a lock file's hash in the name to install afresh.
    """
    TOOLS.mkdir(exist_ok=True)
    folder, done = TOOLS / name, TOOLS / f"{name}.done"
    with (TOOLS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            done.touch()
    return folder


def run_installer(*argv, **options):
    """Runs a package manager, and quotes it when it fails."""
    done = subprocess.run([str(arg) for arg in argv], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{argv} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"


def _from_conda_forge(spec, folder):
    channel = ("--override-channels", "--channel", "conda-forge")
    run_installer(need("micromamba"), "create", "--yes", "--quiet", "--prefix", folder, *channel, spec)


def node22() -> Path:
    """The folder that holds `node` and `npm` of Node 22."""
    return install_once("node22", functools.partial(_from_conda_forge, "nodejs=22")) / "bin"


def ripgrep() -> Path:
    """The folder that holds `rg`."""
    return install_once("ripgrep", functools.partial(_from_conda_forge, "ripgrep")) / "bin"


def docker_compose() -> Path:
    """The folder that holds `docker-compose`."""
    return install_once("docker-compose", functools.partial(_from_conda_forge, "docker-compose")) / "bin"


def docker_buildx() -> Path:
    """The folder that holds `docker-buildx`."""
    return install_once("docker-buildx", functools.partial(_from_conda_forge, "docker-buildx")) / "bin"


def python312() -> Path:
    """The folder that holds `python3.12`."""
    return install_once("python312", functools.partial(_from_conda_forge, "python=3.12")) / "bin"


def newest_python() -> Path:
    """The newest Python that niceeval is tested on."""
    return install_once("python315", functools.partial(_from_conda_forge, "python=3.15")) / "bin/python3"
