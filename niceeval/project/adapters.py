"""How an experiment names its adapter."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from niceeval.model import Endpoint, Launch, TlsFiles, UsageError
from niceeval.project.paths import from_caller

StrPath = str | PathLike[str]


def launch(
    *argv: StrPath,
    env: Mapping[str, str] | None = None,
    cwd: StrPath | None = None,
    ready_timeout: float = 60,
    fingerprint: str = "",
) -> Launch:
    """An adapter that the runner starts, once for all the experiments that name it alike.

    `env` adds to the runner's environment. `cwd` defaults to the folder of the calling file. A first
    argument ending in `.py` runs with the runner's Python. `fingerprint` is any text that should keep
    `--cached` from reusing results when it changes.
    """
    if not argv or not all(isinstance(part, str | PathLike) for part in argv):
        raise UsageError('launch takes a program and its arguments as text: launch("node", "adapter.js").')
    for name, value in (env or {}).items():
        if not isinstance(value, str):
            raise UsageError(f"launch: env[{name!r}] must be text, not {type(value).__name__}.")
    folder = from_caller(cwd or ".")
    program, *arguments = (os.fspath(part) for part in argv)
    if "/" in program or program.endswith(".py"):
        # Links stay as they are, or a virtual environment's Python would lose its packages.
        places = [os.path.abspath(start / Path(program).expanduser()) for start in (from_caller("."), folder)]
        program = next(filter(os.path.exists, places), places[0])
    command = (sys.executable, program) if program.endswith(".py") else (program,)
    variables = tuple(sorted((env or {}).items()))
    return Launch((*command, *arguments), folder, variables, ready_timeout, fingerprint)


class Tls(TlsFiles):
    """PEM files: `ca` to trust in place of the system's, and `cert` with `key` for mutual TLS."""

    def __init__(self, ca: StrPath | None = None, cert: StrPath | None = None, key: StrPath | None = None):
        if (cert is None) != (key is None):
            raise UsageError("Tls needs both cert and key for mutual TLS, or neither.")
        super().__init__(*(None if path is None else from_caller(path) for path in (ca, cert, key)))


def endpoint(
    *addresses: str,
    token_env: str | None = None,
    tls: bool | TlsFiles | None = None,
    insecure: bool = False,
    allow_sandbox: bool = False,
) -> Endpoint:
    """An adapter that already runs, at `host:port` or `unix:PATH`. Several addresses are replicas.

    `token_env` names the variable that holds its token, which leaves this machine without TLS only if
    `insecure`. A sandbox adapter runs commands on this machine, so it needs `allow_sandbox`.
    """
    if not addresses:
        raise UsageError('endpoint needs an address: endpoint("127.0.0.1:7400").')
    if not isinstance(tls, bool | TlsFiles | None):
        raise UsageError("endpoint: tls must be True or Tls(ca=, cert=, key=).")
    checked = tuple(dict.fromkeys(parse_address(address, from_caller(".")) for address in addresses))
    return Endpoint(checked, token_env, TlsFiles() if tls is True else tls or None, insecure, allow_sandbox)


def parse_address(address: object, start: Path) -> str:
    if isinstance(address, str):
        if socket := re.fullmatch(r"unix:(?://)?(.+)", address):
            return f"unix:{os.path.abspath(start / socket[1])}"
        network = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
        if network and 0 < int(network[1]) < 65536:
            return address
    raise UsageError(f"{address!r} is not an address. Write host:port, with no http://, or unix:PATH.")
