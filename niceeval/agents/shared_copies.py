"""The copies of agents in this machine's shared folder."""

import fcntl
import shutil
import subprocess
from pathlib import Path

from niceeval.agents.packages import Package
from niceeval.agents.platforms import Machine
from niceeval.sandbox import shared_folder

TIMEOUT = 900


def path_of(package: Package, machine: Machine) -> Path:
    return Path(shared_folder(), "agents", package.folder(machine))


def stamp(copy: Path) -> tuple[int, int] | None:
    """Tells a copy from the one that replaces it. None if there is no copy."""
    try:
        found = copy.stat()
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_mtime_ns


def fill(package: Package, machine: Machine, broken: tuple[int, int] | None = None) -> None:
    """Installs a copy for the machine, whole or not at all, whatever other processes are doing.

    A copy that is there stays, unless it has the stamp `broken`. Raises OSError if the install fails.
    """
    target = path_of(package, machine)
    staging, old = (target.with_name(f".{target.name}.{end}") for end in ("partial", "old"))
    target.parent.mkdir(exist_ok=True)
    with target.with_name(f".{target.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp(target) not in (None, broken):
            return
        for folder in (staging, old):
            shutil.rmtree(folder, ignore_errors=True)
        staging.mkdir()
        # A container's user is seldom this one.
        script = """umask 022; chmod a+rx "$0" "$0/.." "$0/../.." 2>/dev/null; """
        script += package.installer(machine, inside=False)
        try:
            # The installer holds the lock too, in case it outlives this process.
            done = subprocess.run(
                ["sh", "-c", script, str(staging)],
                cwd=staging,
                input="",
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT,
                pass_fds=[lock.fileno()],
            )
            if done.returncode:
                raise OSError(done.stderr[-1500:].strip())
            if target.exists():
                target.rename(old)
            staging.rename(target)
        except subprocess.TimeoutExpired:
            raise OSError(f"it took over {TIMEOUT} s") from None
        finally:
            for folder in (staging, old):
                shutil.rmtree(folder, ignore_errors=True)
