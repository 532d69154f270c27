"""The command that starts each SDK's scripted agent, built on first use."""

import fcntl
import functools
import subprocess
import sys

from tests.support.system import REPO, need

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
