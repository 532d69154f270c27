"""What a script answers, in terms that hold for every API."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt
from pydantic.dataclasses import dataclass

STRICT = ConfigDict(extra="forbid")


@dataclass(frozen=True, config=STRICT)
class Tokens:
    """Counts as niceeval keeps them: `input` excludes the cache, and `output` includes `reasoning`."""

    input: NonNegativeInt = 0
    output: NonNegativeInt = 0
    cache_read: NonNegativeInt = 0
    cache_write: NonNegativeInt = 0
    reasoning: NonNegativeInt = 0

    def __post_init__(self) -> None:
        if self.reasoning > self.output:
            raise ValueError("reasoning is a part of output, so it cannot be the larger")

    def __add__(self, other: Self) -> "Tokens":
        return Tokens(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


@dataclass(frozen=True, config=STRICT)
class Call:
    """A tool call. Text as `input` makes a custom tool call, which only the Responses API has."""

    name: str
    input: dict[str, Any] | str = field(default_factory=dict)
    id: str = ""


@dataclass(frozen=True, config=STRICT)
class Shell:
    """A call to whichever shell tool the coding agent offers."""

    shell: str


@dataclass(frozen=True, config=STRICT)
class WriteFile:
    """A call to whichever tool the coding agent writes files with."""

    path: str
    content: str


@dataclass(frozen=True, config=STRICT)
class Reply:
    """One answer of the model. With `error`, it is that HTTP status instead, and `text` its message."""

    text: str = ""
    calls: Sequence[Call | Shell | WriteFile] = ()
    thinking: str = ""
    tokens: Tokens = field(default=Tokens(input=100, output=20, cache_read=30, cache_write=10, reasoning=5))
    error: int | None = Field(default=None, ge=400, le=599)
