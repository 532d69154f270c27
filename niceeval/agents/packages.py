"""How an agent's program is installed and started. An installer runs here or in a sandbox."""

import abc
import hashlib
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from niceeval.agents.bundles import read_bundle
from niceeval.agents.platforms import Machine, numbers, this_machine

_RUNTIME_ADVICE = (
    "Use an image that has it, or put it on your PATH and show its folder with bubblewrap(mounts=[...])."
)


@dataclass(frozen=True)
class Package(abc.ABC):
    name: str
    version: str

    @property
    def contents(self) -> str:
        """Identifies what is installed beside the release itself."""
        return ""

    @abc.abstractmethod
    def lacking(self, machine: Machine) -> str:
        """What the machine lacks to run it, and what to do about that. Empty if it lacks nothing."""

    def can_run_on(self, machine: Machine) -> bool:
        """Whether a copy that this machine installs could run there."""
        return not self.lacking(machine)

    @abc.abstractmethod
    def folder(self, machine: Machine) -> str: ...

    @abc.abstractmethod
    def installer(self, machine: Machine, *, inside: bool) -> str:
        """A script that installs it for the machine in the folder `$0`. It runs `inside` that, or here."""

    @abc.abstractmethod
    def launcher(self, machine: Machine) -> str:
        """A script that starts the copy in `$0`, or the sandbox's own where that is empty."""


@dataclass(frozen=True)
class Npm(Package):
    program: str
    node: str = ""
    """The oldest Node that runs it. Empty: it is a native program."""
    native: tuple[str, ...] = ()
    """Globs, below node_modules, for the native program. Its `bin` is a stub, or a Node script."""
    static: bool = False
    """The native program needs no C library."""

    def lacking(self, machine: Machine) -> str:
        if numbers(machine.node) < numbers(self.node):
            has = machine.node or "none"
            return f"It needs Node {self.node} or later, and the sandbox has {has}. {_RUNTIME_ADVICE}"
        if self.node:
            return ""
        if machine.platform.cpu not in ("x64", "arm64"):
            return f"It needs an x64 or arm64 processor, and the sandbox is {machine.platform}."
        if machine.platform.os == "linux" and not (machine.platform.libc or self.static):
            return "It needs glibc or musl, and the sandbox has no libc. Use an image such as Debian's."
        return ""

    def can_run_on(self, machine: Machine) -> bool:
        return not self.lacking(machine) or self._brings_node(machine)

    def _brings_node(self, machine: Machine) -> bool:
        here = this_machine()
        recent = numbers(machine.node) < numbers(self.node) <= numbers(here.node)
        return recent and machine.platform == here.platform

    def folder(self, machine: Machine) -> str:
        node = "-with-node" if self._brings_node(machine) else ""
        return f"{self.program}-{self.version}{_suffix(machine)}{node}"

    def installer(self, machine: Machine, *, inside: bool) -> str:
        platform = machine.platform
        words = [
            *("--no-audit", "--no-fund", "--no-update-notifier", "--no-package-lock", "--loglevel=error"),
            # Scripts would set it up for this machine, and npm 12 skips them anyway.
            *("--ignore-scripts", "--include=optional", "--global=false"),
            *(f"--os={platform.os}", f"--cpu={platform.cpu}", f"--libc={platform.libc or 'glibc'}"),
            f"{self.name}@{self.version}",
        ]
        script = 'command -v npm >/dev/null || { echo "npm is not on the PATH." >&2; exit 1; }; '
        script += f'npm install --prefix "$0" {shlex.join(words)}'
        if self._brings_node(machine) and not inside:
            script += ' && cp "$(node -p process.execPath)" "$0/node"'
        return script

    def launcher(self, machine: Machine) -> str:
        musl = "-musl" if machine.platform.libc == "musl" else ""
        places = [*(place.format(cpu=machine.platform.cpu, musl=musl) for place in self.native)]
        paths = " ".join(f'"$0"/node_modules/{place}' for place in (*places, f".bin/{self.program}"))
        return (
            f'[ -n "$0" ] || exec {self.program} "$@"; '
            f'for program in {paths}; do [ -e "$program" ] && break; done; '
            '[ -e "$0/node" ] && exec "$0/node" "$program" "$@"; exec "$program" "$@"'
        )


@dataclass(frozen=True)
class PyPi(Package):
    python: str
    """The oldest Python that runs it."""
    main: str
    """A Python program, which finds the folder to import from as its first argument."""
    others: Sequence[str] = ()

    @property
    def contents(self) -> str:
        others = [_contents(other) if other.startswith("/") else other for other in self.others]
        return f"-{hashlib.sha256(repr(others).encode()).hexdigest()[:12]}" if others else ""

    def lacking(self, machine: Machine) -> str:
        if numbers(machine.python) >= numbers(self.python):
            return ""
        has = machine.python or "none"
        return f"It needs Python {self.python} or later, and the sandbox has {has}. {_RUNTIME_ADVICE}"

    def folder(self, machine: Machine) -> str:
        name = self.name.partition("[")[0]
        return f"{name}-{self.version}-python{machine.python}{_suffix(machine)}{self.contents}"

    def installer(self, machine: Machine, *, inside: bool) -> str:
        wanted = '--target "$0" ' + shlex.join([f"{self.name}=={self.version}", *self.others])
        python, uv, pip = f"python{machine.python}", "--compile-bytecode", ""
        here = this_machine()
        if not inside and (machine.platform, machine.python) != (here.platform, here.python):
            python, (uv, pip) = shlex.quote(sys.executable), _wheels_for(machine)
        return (
            f"if command -v uv >/dev/null; then uv pip install -q --python {python} {uv} {wanted}; "
            f"else {python} -m pip install -q --disable-pip-version-check {pip} {wanted}; fi"
        )

    def launcher(self, machine: Machine) -> str:
        return f'exec python{machine.python} -I -c {shlex.quote(self.main)} "$0" "$@"'


def _suffix(machine: Machine) -> str:
    return "" if machine.platform == this_machine().platform else f"-{machine.platform}"


def _wheels_for(machine: Machine) -> tuple[str, str]:
    """The options with which uv, and pip, choose wheels for another Python or platform."""
    uv = f"--python-version={machine.python}"
    pip = f"{uv} --only-binary=:all: --no-compile"
    if machine.platform == this_machine().platform:
        return uv, pip
    cpu = {"x64": "x86_64", "arm64": "aarch64"}.get(machine.platform.cpu, machine.platform.cpu)
    if machine.platform.libc == "musl":
        target, tags = "unknown-linux-musl", ["musllinux_1_1", "musllinux_1_2"]
    else:
        newest = min((*numbers(machine.glibc)[1:2], 28))
        target = "manylinux_2_28" if newest == 28 else "manylinux_2_17"
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, newest + 1))]
    platforms = shlex.join(f"--platform={tag}_{cpu}" for tag in tags)
    return f"{uv} {shlex.quote(f'--python-platform={cpu}-{target}')}", f"{pip} {platforms}"


def _contents(project: str) -> str:
    """Identifies a project by its files, without those that building it leaves behind."""
    files = read_bundle(Path(project)).files
    kept = [
        (name, file.data)
        for name, file in files.items()
        if not name.startswith("build/") and ".egg-info/" not in name
    ]
    return hashlib.sha256(repr(kept).encode()).hexdigest()
