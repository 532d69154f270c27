"""What a sandbox is and has, as far as installing an agent in it goes."""

import functools
import subprocess
from dataclasses import dataclass

PROBE = r"""
echo "shared=$NICEEVAL_SHARED"; echo "os=$(uname -s)"; echo "cpu=$(uname -m)"
for loader in /lib/ld-musl-*; do [ -e "$loader" ] && echo libc=musl; done
for loader in /lib*/ld-linux*; do [ -e "$loader" ] && [ ! -e /etc/alpine-release ] && echo libc=glibc; done
echo "glibc=$(getconf GNU_LIBC_VERSION)"; echo "node=$(node --version)"
for python in python3.12 python3.13 python3.14 python3.15 python3; do
  "$python" -ISc 'import sys; print("python=%d.%d" % sys.version_info[:2])' && break
done
echo "rest=$PATH $(tr '\n' ' ' </etc/os-release)"
"""
_CPUS = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Platform:
    """An operating system, a processor and a C library, by npm's names. `libc` may be empty."""

    os: str
    cpu: str
    libc: str

    def __str__(self) -> str:
        return "-".join(filter(None, (self.os, self.cpu, self.libc)))


@dataclass(frozen=True)
class Machine:
    """A sandbox, or the host. A version is empty if it lacks that program."""

    platform: Platform
    node: str = ""
    python: str = ""
    glibc: str = ""
    shared: str = ""
    """Where it sees the shared folder."""
    rest: str = ""
    """Tells apart machines that are otherwise alike."""

    @classmethod
    def read(cls, probed: str) -> "Machine":
        """Reads what `PROBE` printed."""
        found = dict(line.partition("=")[::2] for line in probed.splitlines())
        os, cpu, libc, node, python, glibc, shared, rest = (
            found.get(name, "") for name in ("os", "cpu", "libc", "node", "python", "glibc", "shared", "rest")
        )
        platform = Platform(os.lower(), _CPUS.get(cpu, cpu), libc)
        return cls(platform, node.lstrip("v"), python, glibc.removeprefix("glibc "), shared, rest)


@functools.cache
def this_machine() -> Machine:
    return Machine.read(subprocess.run(["sh", "-c", PROBE], input="", capture_output=True, text=True).stdout)


def numbers(version: str) -> tuple[int, ...]:
    """A version as numbers that can be compared. No version is lower than any."""
    return tuple(int(part) for part in version.split(".") if part.isdigit())
