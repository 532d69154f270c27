"""`task.toml`, as Harbor 0.26 defines it. Unknown keys are listed, since Harbor ignores them silently."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from niceeval.model import UsageError
from niceeval.model.base import hint

MAIN_SERVICE = "main"
MAX_TEXT_BYTES = 2**20

_MEGABYTES = {"k": 1 / 1024, "m": 1, "g": 1024}


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _inside(path: str) -> str:
    if ".." in PurePosixPath(path).parts:
        raise ValueError("it must not contain ..")
    return path


def _folder_name(name: str) -> str:
    if name in ("", ".", "..") or re.search(r"[/\\\0]", name):
        raise ValueError("it must be the name of a folder in steps/")
    return name


User = Annotated[str, BeforeValidator(lambda user: str(user) if type(user) is int else user)]
NetworkMode = Annotated[Literal["public", "no-network", "allowlist"], BeforeValidator(_lower)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False, defer_build=True)

    def unknown_keys(self, prefix: str = "") -> Iterator[str]:
        """A sentence on each key that means nothing, here or in a table below."""
        for name in self.model_extra or ():
            close = hint(name, type(self).model_fields)
            yield f"{prefix}{name} is unknown and ignored. {close if close.endswith('?') else ''}".strip()
        for name in type(self).model_fields:
            value = getattr(self, name)
            for table in value if isinstance(value, list) else [value]:
                if isinstance(table, _Table):
                    yield from table.unknown_keys(f"{prefix}{name}.")


class NetworkTable(_Table):
    """A table that may set a network policy."""

    network_mode: NetworkMode | None = None
    allowed_hosts: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _hosts_need_their_mode(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode = "allowlist"')
        return self


class Healthcheck(_Table):
    command: str
    interval_sec: NonNegativeFloat = 5
    timeout_sec: PositiveFloat = 30
    start_period_sec: NonNegativeFloat = 0
    start_interval_sec: NonNegativeFloat = 5
    retries: NonNegativeInt = 3

    @property
    def longest(self) -> float:
        """The most seconds that it can take."""
        each = self.timeout_sec + self.interval_sec
        return self.start_period_sec + self.start_interval_sec + (self.retries + 1) * each


class McpServer(_Table):
    name: str
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    url: str | None = None
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    headers: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        needed = "command" if self.transport == "stdio" else "url"
        if not getattr(self, needed):
            raise ValueError(f'transport = "{self.transport}" needs a {needed}')
        return self


class Environment(NetworkTable):
    docker_image: str | None = None
    build_timeout_sec: PositiveFloat = 600
    os: Annotated[Literal["linux", "windows"], BeforeValidator(_lower)] = "linux"
    cpus: PositiveFloat | None = None
    memory_mb: PositiveInt | None = None
    storage_mb: NonNegativeInt | None = None
    gpus: NonNegativeInt | None = None
    gpu_types: list[str] | None = None
    tpu: dict[str, Any] | None = None
    env: dict[str, str] = Field(default_factory=dict)
    workdir: str | None = None
    healthcheck: Healthcheck | None = None
    skills_dir: str | None = None
    mcp_servers: list[McpServer] = Field(default_factory=list)
    allow_internet: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_older_sizes(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = dict(given)
        for name in given.keys() & {"memory", "storage"}:
            size = given.pop(name)
            if not (
                found := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *([kmg])(?:i?b?)", str(size).strip().lower())
            ):
                raise ValueError(f'{name} = {size!r} is not a size, such as "2G" or "512M"')
            megabytes = int(float(found[1]) * _MEGABYTES[found[2]])
            if given.setdefault(f"{name}_mb", megabytes) != megabytes:
                raise ValueError(f"{name} and {name}_mb disagree")
        return given

    @model_validator(mode="after")
    def _read_allow_internet(self) -> Self:
        self.network_mode = self.network_mode or ("no-network" if self.allow_internet is False else "public")
        return self


class Agent(NetworkTable):
    timeout_sec: PositiveFloat | None = None
    user: User | None = None


class CollectCommand(_Table):
    command: str
    service: str = MAIN_SERVICE
    timeout_sec: PositiveFloat = 60
    user: User | None = None


class Verifier(NetworkTable):
    timeout_sec: PositiveFloat = 600
    env: dict[str, str] = Field(default_factory=dict)
    user: User | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[CollectCommand] = Field(default_factory=list)

    @model_validator(mode="after")
    def _settle_mode(self) -> Self:
        if self.environment is not None:
            if self.environment_mode == "shared":
                raise ValueError('environment_mode = "shared" cannot go with an environment of its own')
            self.environment_mode = "separate"
        return self


class Artifact(_Table):
    source: Annotated[str, AfterValidator(_inside), Field(min_length=1)]
    destination: Annotated[str, AfterValidator(_inside)] | None = None
    exclude: list[str] = Field(default_factory=list)
    service: str = MAIN_SERVICE

    @model_validator(mode="before")
    @classmethod
    def _read_path(cls, given: Any) -> Any:
        return {"source": given} if isinstance(given, str) else given


class Solution(_Table):
    env: dict[str, str] = Field(default_factory=dict)


class Step(_Table):
    name: Annotated[str, AfterValidator(_folder_name)]
    agent: Agent = Field(default_factory=Agent)
    verifier: Verifier = Field(default_factory=Verifier)
    min_reward: float | dict[str, float] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: list[Artifact] = Field(default_factory=list)


class Package(BaseModel):
    name: str = ""
    keywords: list[str] = Field(default_factory=list)


class TaskConfig(_Table):
    """A whole `task.toml`."""

    schema_version: Any = None
    version: Any = None
    source: str | None = None
    task: Package = Field(default_factory=Package)
    metadata: dict[str, Any] = Field(default_factory=dict)
    environment: Environment = Field(default_factory=Environment)
    agent: Agent = Field(default_factory=Agent)
    verifier: Verifier = Field(default_factory=Verifier)
    solution: Solution = Field(default_factory=Solution)
    artifacts: list[Artifact] = Field(default_factory=list)
    steps: list[Step] = Field(default_factory=list)
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"

    @model_validator(mode="after")
    def _steps_differ(self) -> Self:
        if len({step.name.casefold() for step in self.steps}) < len(self.steps):
            raise ValueError("two steps have the same name")
        return self


def read_text(path: Path) -> str:
    """A task's text file. Raises UsageError, which names it."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise UsageError(f"{path} is missing.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as that.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None


def read_config(path: Path) -> TaskConfig:
    """Reads a `task.toml`. Raises UsageError, which names the file and the line or key."""
    try:
        return TaskConfig.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not TOML: {error}.") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deep to read.") from None
    except ValidationError as invalid:
        first = invalid.errors()[0]
        key = ".".join(map(str, first["loc"]))
        cause = first["msg"].removeprefix("Value error, ")
        raise UsageError(f"{path}: {key}{': ' if key else ''}{cause}.") from None
