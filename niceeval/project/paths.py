"""Relative paths start at the file that names them."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from niceeval.model.callers import caller


def from_caller(path: str | PathLike[str]) -> Path:
    file, _ = caller()
    return (Path(file).parent / Path(path).expanduser()).resolve()
