from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    """What the user chose for a conformance run."""

    scripted: bool = False
    slow: bool = False
    only: tuple[str, ...] = ()
    timeout: float = 60
    prompt: str = "Reply with the word hello."
    model: str = ""
    flags: dict[str, Any] = field(default_factory=dict)
