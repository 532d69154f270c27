"""Keeps the viewer inside the results folder, whatever links have been left there."""

from __future__ import annotations

from os.path import realpath
from pathlib import Path

from niceeval.results import ResultsError


def confined(path: Path, results: Path) -> Path:
    """The path, unless following it would leave the results folder."""
    if not Path(realpath(path)).is_relative_to(realpath(results)):
        raise ResultsError(f"{path} is a link that leads out of the results folder, so it is not read.")
    return path


def explain(error: ResultsError, results: Path) -> str:
    """The error's text without this machine's paths, since an export is passed on."""
    return str(error).replace(f"{results}/", "")
