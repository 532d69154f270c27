"""How to reach an adapter, and what it says of itself."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field

from niceeval.model.base import Record


@dataclass(frozen=True, slots=True)
class Launch:
    """Equal values share one process."""

    argv: tuple[str, ...]
    cwd: Path
    env: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    ready_timeout: float = 60
    fingerprint: str = ""

    def __str__(self) -> str:
        return shlex.join(Path(part).name if Path(part).is_absolute() else part for part in self.argv)


@dataclass(frozen=True, slots=True)
class TlsFiles:
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


@dataclass(frozen=True, slots=True)
class Endpoint:
    addresses: tuple[str, ...]
    token_env: str | None = None
    tls: TlsFiles | None = None
    insecure: bool = False
    allow_sandbox: bool = False

    def __str__(self) -> str:
        return ", ".join(self.addresses)


class SpanRule(Record):
    name: str
    has_attributes: list[str] = Field(default_factory=list)
    operation: str = ""
    copy_attributes: dict[str, str] = Field(default_factory=dict)


class Tracing(Record):
    shared_receiver: bool = False
    span_rules: list[SpanRule] = Field(default_factory=list)


class Identity(Record):
    name: str
    version: str = ""
    kind: Literal["remote", "sandbox"] = "remote"
    tracing: Tracing | None = None
    max_concurrency: int = 0
    """Over all its replicas. 0 is no limit."""
