"""How an agent's program is installed and started. An installer runs here or in a sandbox."""

import abc
import hashlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from niceeval.agents.bundles import read_bundle


@dataclass(frozen=True)
class Package(abc.ABC):
    name: str
    version: str

    @abc.abstractmethod
    def runtime(self, found: Mapping[str, str]) -> str:
        """Chooses the runtime, given the versions of `node` and `python` that the sandbox has."""

    @abc.abstractmethod
    def folder(self, runtime: str) -> str: ...

    @abc.abstractmethod
    def installer(self, runtime: str) -> str:
        """A script that installs it in the folder `$0`."""

    @abc.abstractmethod
    def launcher(self, runtime: str) -> str:
        """A script that starts the copy in `$0`, or the sandbox's own where that is empty."""


class LacksRuntime(Exception):
    def __init__(self, package: Package, wanted: str, found: str) -> None:
        super().__init__(
            f"{package.name} needs {wanted} or later, and the sandbox has {found or 'none'}. Put one on your "
            "PATH and show its folder with bubblewrap(mounts=[...]), or use an image that has one."
        )


@dataclass(frozen=True)
class Npm(Package):
    program: str
    node: int = 0
    """The oldest Node that runs it. 0: it is a native program."""
    native: str = ""
    """A glob, below node_modules, for a native program that its Node script would only start."""

    def runtime(self, found: Mapping[str, str]) -> str:
        if int(found["node"].lstrip("v").partition(".")[0] or 0) < self.node:
            raise LacksRuntime(self, f"Node {self.node}", found["node"])
        return ""

    def folder(self, runtime: str) -> str:
        return f"{self.program}-{self.version}"

    def installer(self, runtime: str) -> str:
        quiet = "--no-audit --no-fund --no-update-notifier --no-package-lock --loglevel=error"
        return f'npm install --prefix "$0" {quiet} {shlex.quote(f"{self.name}@{self.version}")}'

    def launcher(self, runtime: str) -> str:
        places = " ".join(
            f'"$0"/node_modules/{place}' for place in (self.native, f".bin/{self.program}") if place
        )
        return (
            f'[ -n "$0" ] || exec {self.program} "$@"; '
            f'for program in {places}; do [ -e "$program" ] && break; done; exec "$program" "$@"'
        )


@dataclass(frozen=True)
class PyPi(Package):
    python: tuple[int, int]
    main: str
    """A Python program, which finds the folder to import from as its first argument."""
    others: Sequence[str] = ()

    def runtime(self, found: Mapping[str, str]) -> str:
        minor = tuple(map(int, found["python"].split("."))) if found["python"] else ()
        if minor < self.python:
            raise LacksRuntime(self, "Python {}.{}".format(*self.python), found["python"])
        return f"python{found['python']}"

    def folder(self, runtime: str) -> str:
        contents = [_contents(other) if other.startswith("/") else other for other in self.others]
        extra = f"-{hashlib.sha256(repr(contents).encode()).hexdigest()[:12]}" if contents else ""
        return f"{self.name.partition('[')[0]}-{self.version}-{runtime}{extra}"

    def installer(self, runtime: str) -> str:
        wanted = shlex.join([f"{self.name}=={self.version}", *self.others])
        return (
            "if command -v uv >/dev/null; "
            f'then uv pip install -q --python {runtime} --compile-bytecode --target "$0" {wanted}; '
            f'else {runtime} -m pip install -q --disable-pip-version-check --target "$0" {wanted}; fi'
        )

    def launcher(self, runtime: str) -> str:
        return f'exec {runtime} -I -c {shlex.quote(self.main)} "$0" "$@"'


def _contents(project: str) -> str:
    """Identifies a project by its files, without those that building it leaves behind."""
    files = read_bundle(Path(project)).files
    kept = [
        (name, file.data)
        for name, file in files.items()
        if not name.startswith("build/") and ".egg-info/" not in name
    ]
    return hashlib.sha256(repr(kept).encode()).hexdigest()
