"""How the parts of a run speak to the user."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from niceeval.results.journal import Key

Progress = Callable[[Key, bytes, bool], None]
"""Takes masked lines for the record of a try in flight, and whether they replace those before."""


@dataclass(frozen=True, slots=True)
class Notifier:
    """Where warnings and progress notes go. By default all are dropped."""

    warn: Callable[[str], None] = lambda text: None
    """Shows a warning once, and stores it with the run."""
    note: Callable[[str], None] = lambda text: None
    """Shows progress, such as that of an image being built."""
    progress: Progress = lambda key, lines, anew: None
