"""Tells a pending task that may still check something from one that cannot, such as a heartbeat."""

from __future__ import annotations

import asyncio
import dis
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CellType, CodeType, ModuleType
from typing import Any

from niceeval.context import EvalContext, EvalSandbox, Turn
from niceeval.model.callers import in_suite

_HARMLESS = {"log", "metric", "group", "flags", "model", "fixture", "sandbox", "run", "shell", "exists"}
_CHECKS = {
    name for kind in (EvalContext, EvalSandbox, Turn) for name in dir(kind) if not name.startswith("_")
} - _HARMLESS
_OURS = f"{Path(__file__).parents[1]}/"

WRAPPERS = (asyncio.wait_for.__code__, asyncio.to_thread.__code__)
"""The code of asyncio's coroutines that run another."""


def is_authors(code: CodeType, root: Path) -> bool:
    """Whether code is the suite's, or is a helper from elsewhere that takes `t` first."""
    takes_t = code.co_argcount > 0 and code.co_varnames[0] == "t" and code.co_flags & inspect.CO_COROUTINE
    return bool(in_suite(root, code.co_filename) or (takes_t and not code.co_filename.startswith(_OURS)))


def may_check(coroutine: Any, root: Path) -> CodeType | None:
    """The suite's function that the coroutine runs, if that or any code it can reach asserts or raises."""
    reached = _reachable(coroutine, root)
    for code in reached:
        if not in_suite(root, code.co_filename):
            return reached[0]
        raises = any(step.opname == "RAISE_VARARGS" for step in dis.get_instructions(code))
        if raises or any(name in _CHECKS or name.startswith("assert") for name in code.co_names):
            return reached[0]
    return None


def _reachable(start: Any, root: Path) -> list[CodeType]:
    """The authors' code that a coroutine can reach, by its variables and the names that it uses."""
    found, waiting = [], [start]
    seen: dict[int, Any] = {}
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, CodeType) and is_authors(value, root):
                found.append(value)
            waiting += reversed(list(_leads_to(value, root)))
    return found


def _leads_to(value: Any, root: Path) -> Iterator[Any]:
    if inspect.iscoroutine(value) and (frame := value.cr_frame):
        if value.cr_code in WRAPPERS or is_authors(value.cr_code, root):
            yield from _used(value.cr_code, frame.f_globals)
            yield from (value.cr_await, *frame.f_locals.values())
    elif inspect.isfunction(value):
        yield getattr(value, "__wrapped__", None)
        if is_authors(value.__code__, root):
            yield from _used(value.__code__, value.__globals__)
            yield from value.__closure__ or ()
    elif isinstance(value, CellType):
        with suppress(ValueError):  # The variable has no value yet.
            yield value.cell_contents
    elif inspect.ismethod(value) or isinstance(value, staticmethod | classmethod):
        yield value.__func__
    elif isinstance(value, partial):
        yield from (value.func, *value.args)
    elif isinstance(value, list | tuple | set | dict):
        items = value.values() if isinstance(value, dict) else value
        yield from (each for each in items if callable(each) or inspect.iscoroutine(each))
    elif isinstance(value, type):
        yield from (each for each in (*vars(value).values(), *value.__bases__) if callable(each))
    else:
        yield type(value)


def _used(code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
    """The code, the functions defined in it, and the globals that they name."""
    yield code
    for value in (names[name] for name in code.co_names if name in names):
        yield value
        if isinstance(value, ModuleType):
            yield from map(vars(value).get, code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _used(inner, names)
