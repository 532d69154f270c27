"""Runs a copy of examples/frameworks offline, with a scripted model in the hosted one's place."""

import fcntl
import functools
import os
import shutil
import sys
from pathlib import Path

from tests.support.offline import run_offline
from tests.support.suites import Suite
from tests.support.system import REPO, need
from tests.support.toolchains import TOOLS, node22, run_installer

EXAMPLE = REPO / "examples/frameworks"
EDGES = Path(__file__).parent / "edges"
INSTALLED = ("node_modules", ".venv")


@functools.cache
def install():
    env = os.environ | {
        "PATH": f"{node22()}{os.pathsep}{os.environ['PATH']}",
        "UV": f"{sys.executable} -m uv",
    }
    with open(TOOLS / "sdk_node.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run_installer(need("make"), "-C", EXAMPLE, "sdk", env=env)
    with open(TOOLS / "frameworks.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run_installer(need("make"), "-C", EXAMPLE, *(f"{name}/.installed" for name in INSTALLED), env=env)


def copy_example(root, overlay=None):
    """`overlay` is a folder of more files for the suite."""
    install()
    ignore = shutil.ignore_patterns(".niceeval", ".env", "__pycache__", *INSTALLED)
    for folder in filter(None, [EXAMPLE, overlay]):
        shutil.copytree(folder, root, ignore=ignore, dirs_exist_ok=True)
    for name in INSTALLED:
        (root / name).symlink_to(EXAMPLE / name)
    return Suite(root)


def run_in(suite, *argv, env=None):
    """Beside the overlay's model if there is one, else the example's."""
    script = next(filter(Path.exists, [suite.root / "edge_model.py", suite.root / "scripted_model.py"]))
    return run_offline(*argv, script=script, cwd=suite.root, path=[node22()], env=env, timeout=1500)


def niceeval(suite, *arguments):
    return run_in(suite, sys.executable, "-m", "niceeval", *arguments, env={"COLUMNS": "160"})
