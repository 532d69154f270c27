"""Runs Docker's own programs, for what the engine's API does not offer: BuildKit and Compose."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from niceeval.sandbox.errors import SandboxError

# The program's whole group is killed when our pipe closes, which even `kill -9` brings about.
_TETHER = """IFS= read -r input || exit; exec 3<&0
{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
printf '%s\\n' "$input" | "$@" 3<&-"""

_LOG_CHARACTERS = 2000
_OURS = re.compile(r"PATH|HOME|(DOCKER|LD|DYLD)_.*")


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """The runner's environment with `variables`, none of which may lead to another engine or program."""
    theirs = {name: value for name, value in variables.items() if not _OURS.fullmatch(name)}
    return {**os.environ, **theirs}


def compose_program() -> tuple[str, ...]:
    """The command that runs Docker Compose. Raises SandboxError if there is none."""
    return _find_compose(os.environ.get("PATH"), os.environ.get("DOCKER_CONFIG"))


@cache
def _find_compose(path: str | None, config: str | None) -> tuple[str, ...]:
    for name, *words in (("docker", "compose"), ("docker-compose",)):
        if program := shutil.which(name, path=path):
            done = subprocess.run([program, *words, "version", "--short"], capture_output=True, text=True)
            if done.returncode == 0 and not done.stdout.startswith("1."):
                return (program, *words)
    raise SandboxError(
        "docker(compose=) needs Docker Compose 2 or later, as `docker compose` or `docker-compose`. "
        "Install it."
    )


class Program:
    """One run of a program, which ends with the runner or at `stop`."""

    def __init__(self, argv: Sequence[str], variables: Mapping[str, str], input: str = "") -> None:
        self._input = input
        self._child = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, "sh", *argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment(variables),
            start_new_session=True,
        )

    def wait(self, on_line: Callable[[str], None] = lambda line: None) -> str | None:
        """Blocks until the program ends. Returns the end of its output if it failed, or else None."""
        child, log = self._child, ""
        assert child.stdin
        assert child.stdout
        try:
            with child.stdout:
                with suppress(BrokenPipeError, ValueError):  # it was stopped already
                    child.stdin.write(f"{self._input}\n".encode())
                    child.stdin.flush()
                for raw in child.stdout:
                    on_line(line := raw.decode(errors="replace").rstrip())
                    log = f"{log}\n{line}"[-_LOG_CHARACTERS:]
            return log.strip() if child.wait() else None
        finally:
            self.stop()

    def stop(self) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):
            self._child.stdin.close()
