"""A script's replies, in the same form for every API."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt
from pydantic.dataclasses import dataclass

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)
Stop = Literal["end", "length", "refusal"]


@dataclass(frozen=True, config=STRICT)
class Tokens:
    """The token counts that a reply reports. Two of them can be added with `+`.

    `input` excludes cached tokens. `output` includes `reasoning`, so a larger `reasoning` raises ValueError.
    """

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
        """The sum of input, output and cached tokens. Reasoning is already part of the output."""
        return self.input + self.output + self.cache_read + self.cache_write


@dataclass(frozen=True, config=STRICT)
class Call:
    """A call of the tool `name`. Without an `id`, the server makes one up.

    `input` holds the arguments. Text as `input` makes a custom tool call, which only the Responses API has.
    """

    name: str
    input: dict[str, Any] | str = field(default_factory=dict)
    id: str = ""


@dataclass(frozen=True, config=STRICT)
class Shell:
    """A call that runs the command `shell` with the coding agent's shell tool, whatever its name."""

    shell: str


@dataclass(frozen=True, config=STRICT)
class WriteFile:
    """A call that writes `content` to `path` with the coding agent's file tool, whatever its name."""

    path: str
    content: str


@dataclass(frozen=True, config=STRICT)
class Reply:
    """One answer of the model: its `text`, its `thinking`, its parallel tool `calls` and its `tokens`.

    With `error`, from 400 to 599, the server answers with that HTTP status, and `text` is the message.
    """

    text: str = ""
    calls: Sequence[Call | Shell | WriteFile] = ()
    thinking: str = ""
    tokens: Tokens = field(default=Tokens(input=100, output=20, cache_read=30, cache_write=10, reasoning=5))
    error: int | None = Field(default=None, ge=400, le=599)
    output: dict[str, Any] | None = None
    """Structured output, such as a judge's verdict. It is sent as JSON text or a tool call, as was asked."""
    stop: Stop = "end"
    """Why the reply ends: it is whole, it reached the limit on tokens, or the model refused."""
    retry_after: NonNegativeFloat | None = None
    """With `error`, the seconds that the client is told to wait."""
    fault: Literal["quota", "error_in_200"] | None = None
    """The provider's error for a spent quota, or an `error` (502 by default) under the status 200."""
