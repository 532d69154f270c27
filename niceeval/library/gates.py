"""Reads the gates in a suite's config, for `niceeval compare`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from niceeval.model import UsageError
from niceeval.model.text import printable
from niceeval.project.discovery import CONFIG_FILE, Suite, find_root


def config_gates() -> Sequence[str]:
    """The gates of the suite at or above the current folder. Outside a suite there are none."""
    try:
        file = find_root(Path.cwd()) / CONFIG_FILE
    except UsageError:
        return ()
    if not file.is_file():
        return ()
    try:
        # Standard output is for the report, which a program may read.
        with redirect_stdout(sys.stderr), Suite() as suite:
            return suite.config.gates
    except UsageError as error:
        if b"gates" in file.read_bytes():
            raise UsageError(f"{error}\nTo compare without the config's gates, give --no-config.") from None
    # A config may need keys or packages that a job which only compares does not have.
    print(printable(f"Warning: {file} does not load, so no gates are read from it."), file=sys.stderr)
    return ()
