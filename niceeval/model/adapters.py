"""How to reach an adapter, and what it says of itself."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from niceeval.model.base import Record, UsageError


@dataclass(frozen=True, slots=True)
class OptionNames:
    """How advice names an adapter's options. A command that has flags for them gives its own."""

    token: str = "token_env="
    tls: str = "tls=True"
    insecure: str = "insecure=True"
    authority: str = "Tls(ca=)"
    client_certificate: str = "Tls(cert=, key=)"
    command: str = "launch(...)"
    ready_timeout: str = "ready_timeout"
    allow_sandbox: str = "endpoint(..., allow_sandbox=True)"


@dataclass(frozen=True, slots=True)
class AdapterSpec:
    """How to reach an adapter. Equal specs share one connection, which `client.servers.servers_for` makes."""

    option_names: OptionNames = field(default=OptionNames(), kw_only=True, compare=False, repr=False)

    @property
    def variables(self) -> dict[str, str]:
        """The variables that the adapter is given beyond the runner's. Some may be secrets."""
        return {}

    def tokens(self, environment: Mapping[str, str]) -> list[str]:
        """The secrets that the runner presents to the adapter."""
        return []

    def fingerprint_parts(self, digest_code: Callable[[Path], object]) -> object:
        """What a result rests on, apart from `variables` and the version that the adapter reports."""
        return None

    def fixture_for(self, fixture: Any, solution: Callable[[], Any]) -> Any:
        """The adapter's `ctx.fixture`. `solution` gives the eval's, which only the oracle may ask for."""
        return fixture

    def check_trust(self, identity: Identity) -> None:
        """Raises UsageError if the adapter asks for more than the user has allowed."""

    def moved_to(self, endpoint: Endpoint) -> Endpoint:
        """The endpoint to use in this adapter's place, as for `--endpoint`."""
        return endpoint


@dataclass(frozen=True, slots=True)
class NoAgent(AdapterSpec):
    """What an experiment has in place of an adapter, if its evals send nothing."""

    def __str__(self) -> str:
        return "no agent"


NO_AGENT = NoAgent()


@dataclass(frozen=True, slots=True)
class Launch(AdapterSpec):
    """An adapter that the runner starts. Equal values share one process."""

    argv: tuple[str, ...]
    cwd: Path
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    ready_timeout: float = 60
    fingerprint: str = ""

    def __str__(self) -> str:
        return shlex.join(Path(part).name if Path(part).is_absolute() else part for part in self.argv)

    @property
    def variables(self) -> dict[str, str]:
        return dict(self.env)

    def fingerprint_parts(self, digest_code: Callable[[Path], object]) -> object:
        words = [word for word in self.argv if word != sys.executable and len(word) < 200]
        if "-m" in words[:-1]:
            module = words[words.index("-m") + 1].replace(".", "/")
            words += [f"{module}.py", f"{module}/__main__.py"]
        files = [self.cwd / word for word in words]
        return str(self), self.fingerprint, [digest_code(file) for file in files if file.is_file()]


@dataclass(frozen=True, slots=True)
class TlsFiles:
    """The PEM files for a TLS connection. With none, the system's authorities are trusted."""

    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


@dataclass(frozen=True, slots=True)
class Endpoint(AdapterSpec):
    """An adapter that already runs, at one address or at several replicas."""

    addresses: tuple[str, ...]
    token_env: str | None = None
    tls: TlsFiles | None = None
    insecure: bool = False
    allow_sandbox: bool = False

    def __str__(self) -> str:
        return ", ".join(self.addresses)

    def tokens(self, environment: Mapping[str, str]) -> list[str]:
        return [environment.get(self.token_env, "")] if self.token_env else []

    def check_trust(self, identity: Identity) -> None:
        if identity.kind == "sandbox" and not self.allow_sandbox:
            raise UsageError(
                f"the adapter at {self} wants a sandbox, where it would run commands on this machine. "
                f"If you trust it, use {self.option_names.allow_sandbox}."
            )

    def moved_to(self, endpoint: Endpoint) -> Endpoint:
        """Other addresses keep this endpoint's token and certificates."""
        return replace(self, addresses=endpoint.addresses)


class SpanRule(Record):
    """Maps an agent's own spans onto the GenAI conventions."""

    name: str
    has_attributes: list[str] = Field(default_factory=list)
    operation: str = ""
    copy_attributes: dict[str, str] = Field(default_factory=dict)


class Tracing(Record):
    """How an agent exports its traces."""

    shared_receiver: bool = False
    span_rules: list[SpanRule] = Field(default_factory=list)


class Identity(Record):
    """What an adapter says of itself."""

    name: str
    version: str = ""
    kind: Literal["remote", "sandbox"] = "remote"
    tracing: Tracing | None = None
    max_concurrency: int = 0
    """The attempts that it takes at once, over all its replicas. 0 is no limit."""
    revision: int = 1
    """The revision of the contract that both sides keep to."""
    features: list[str] = Field(default_factory=list)
    """The optional parts of the contract that it has, such as "history"."""
