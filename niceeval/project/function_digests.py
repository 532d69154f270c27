"""A hash of one function and all that it refers to, which an edit elsewhere in its file leaves alone."""

from __future__ import annotations

import dis
import hashlib
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from niceeval.model.file_digests import file_digest
from niceeval.project.datasets import case_digest

_INSTALLED = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))


def function_digest(function: object, root: Path) -> str:
    """Covers a function's code, defaults, closure and globals, and those of the local functions among them.

    A value with no stable form, such as a client, stands for the whole file that refers to it.
    """
    return hashlib.sha256(ascii(_Walk(root).describe(function, None)).encode()).hexdigest()[:32]


class _Walk:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: dict[int, object] = {}

    def describe(self, value: Any, file: Path | None) -> object:
        if isinstance(value, FunctionType | ModuleType | type | list | dict):
            if id(value) in self._seen:
                return "again"
            self._seen[id(value)] = value
        match value:
            case partial():
                return self.describe((value.func, value.args, value.keywords), file)
            case MethodType():
                return self.describe((value.__func__, value.__self__), file)
            case FunctionType() if _is_local(value.__code__.co_filename):
                return self._function(value)
            case ModuleType() if _is_local(getattr(value, "__file__", None)):
                own = {name: each for name, each in vars(value).items() if not name.startswith("__")}
                return self.describe(own, Path(str(value.__file__)))
            case ModuleType():
                return value.__name__
            case list() | tuple():
                return [self.describe(each, file) for each in value]
            case dict():
                return [(self.describe(key, file), self.describe(each, file)) for key, each in value.items()]
            case _ if callable(value) and hasattr(value, "__wrapped__"):
                return self.describe(value.__wrapped__, file)
            case type() | FunctionType():
                return value.__module__, value.__qualname__, self._methods(value)
        whole = case_digest(value) or (file and file_digest(file))
        return whole, self._methods(type(value))

    def _methods(self, kind: object) -> list[object]:
        members = (each for base in getattr(kind, "__mro__", ()) for each in vars(base).values())
        functions = [getattr(each, "__func__", each) for each in members]
        local = [f for f in functions if isinstance(f, FunctionType) and _is_local(f.__code__.co_filename)]
        return [(self.describe(each, None), file_digest(Path(each.__code__.co_filename))) for each in local]

    def _function(self, function: FunctionType) -> object:
        file, codes = Path(function.__code__.co_filename), list(_nested(function.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}
        closure = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that is not set yet
                closure.append(cell.cell_contents)
        imported = [
            file_digest(folder / f"{step.argval.replace('.', '/')}.py")
            for step in steps
            if step.opname == "IMPORT_NAME"
            for folder in (self._root, file.parent)
        ]
        constants = [
            [case_digest(each) for each in code.co_consts if not isinstance(each, CodeType)] for code in codes
        ]
        values = self.describe((used, closure, function.__defaults__, function.__kwdefaults__), file)
        return [(code.co_code, code.co_names) for code in codes], constants, values, imported


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


def _is_local(file: str | None) -> bool:
    if not file or file.startswith(("<", *(f"{folder}/" for folder in _INSTALLED))):
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(file.split("/"))
