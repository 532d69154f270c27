"""Runs one of a suite's files, and explains what goes wrong in the user's terms."""

from __future__ import annotations

import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from pydantic import ValidationError

from niceeval.model import UsageError
from niceeval.model.callers import suite_frames
from niceeval.project.asserts import compile_with_asserts


def load(root: Path, file: Path) -> tuple[ModuleType, str]:
    """Runs a file, and returns its module and source. It is compiled afresh, so what runs is stored."""
    relative = file.relative_to(root)
    name = ".".join(relative.with_suffix("").parts)
    module = ModuleType(name)
    module.__file__, module.__package__ = str(file), name.rpartition(".")[0]
    try:
        content = file.read_bytes()
        code = compile_with_asserts(content, str(file), vars(module))
        sys.modules[name] = module
        exec(code, vars(module))
        return module, importlib.util.decode_source(content)
    except (Exception, SystemExit) as error:
        raise UsageError(_load_error(root, relative.as_posix(), error)) from None


def _load_error(root: Path, file: str, error: BaseException) -> str:
    places = [place for place, _ in suite_frames(root, traceback.extract_tb(error.__traceback__))]
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_relative_to(root):
        places.append(f"{Path(error.filename).relative_to(root).as_posix()}:{error.lineno}")
    where = places[0] if places else file
    if len(places) > 1 and places[-1] != where:
        where += f": {places[-1]}"
    advice = ""
    if isinstance(error, ModuleNotFoundError):
        advice = f". Imports start at the suite's root, {root}. Install it, or put its folder in PYTHONPATH."
    return f"{where}: {cause_of(error)}{advice}"


def cause_of(error: BaseException) -> str:
    """An exception of the suite's code in one line."""
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, ValidationError):
        problems = (
            f"{'.'.join(map(str, each['loc'])) or error.title}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()
        )
        return "; ".join(problems) + "."
    if isinstance(error, SystemExit):
        return "it called sys.exit() while loading."
    return f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
