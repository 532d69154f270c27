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
    """Names an adapter that the runner starts. Experiments with equal arguments share one process.

    Args:
        *argv: The program and its arguments, run with no shell. A program ending in `.py` runs with the
            runner's Python. A relative path to it starts at the calling file, or else at `cwd`.
        env: Variables to add to the runner's environment. The values must be text.
        cwd: The folder to run in. By default, that of the calling file.
        ready_timeout: Seconds to wait for the adapter to start serving.
        fingerprint: Any text. When it changes, `--cached` does not reuse earlier results.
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
    """The PEM files for a TLS connection to an `endpoint`. Relative paths start at the calling file.

    Args:
        ca: The certificates to trust in place of the system's.
        cert: The client's certificate, for mutual TLS.
        key: Its private key. Giving only one of `cert` and `key` raises `UsageError`.
    """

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
    """Names an adapter that is already running.

    Args:
        *addresses: `host:port` or `unix:PATH`, with no `http://`. Several addresses are replicas of one
            adapter.
        token_env: The name of the environment variable that holds the adapter's token.
        tls: True for TLS with the system's certificates, or a `Tls`.
        insecure: Allows the token to leave this machine without TLS.
        allow_sandbox: Allows a sandbox adapter, which runs commands in sandboxes on this machine.
    """
    if not addresses:
        raise UsageError('endpoint needs an address: endpoint("127.0.0.1:7400").')
    if not isinstance(tls, bool | TlsFiles | None):
        raise UsageError("endpoint: tls must be True or Tls(ca=, cert=, key=).")
    checked = tuple(dict.fromkeys(parse_address(address, from_caller(".")) for address in addresses))
    return Endpoint(checked, token_env, TlsFiles() if tls is True else tls or None, insecure, allow_sandbox)


def parse_address(address: object, start: Path) -> str:
    """Checks an adapter's address, and makes a socket's path absolute from `start`."""
    if isinstance(address, str):
        if socket := re.fullmatch(r"unix:(?://)?(.+)", address):
            return f"unix:{os.path.abspath(start / socket[1])}"
        network = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
        if network and 0 < int(network[1]) < 65536:
            return address
    raise UsageError(f"{address!r} is not an address. Write host:port, with no http://, or unix:PATH.")
