"""A hash of one function and all that it refers to, which an edit elsewhere in its file leaves alone."""

from __future__ import annotations

import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from niceeval.model.file_digests import file_digest
from niceeval.project.datasets import case_digest

_INSTALLED = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))


def function_digest(function: object, root: Path, owner: object = None) -> str:
    """Covers a function's code, defaults, closure and globals, and those of the local functions among them.

    A value with no stable form, such as a client, stands for the whole file that refers to it. Unless it is
    a global, it also stands for `owner`, since one file may make several functions that differ only in it.
    """
    return hashlib.sha256(ascii(_Walk(root).describe(function, owner)).encode()).hexdigest()[:32]


class _Walk:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: dict[int, tuple[int, object]] = {}

    def describe(self, value: Any, stand_in: object) -> object:
        own_object = _is_local_class(type(value))
        if own_object or isinstance(value, FunctionType | ModuleType | type | list | dict):
            if id(value) in self._seen:
                return "again", self._seen[id(value)][0]
            self._seen[id(value)] = len(self._seen), value
        match value:
            case partial():
                return self.describe((value.func, value.args, value.keywords), stand_in)
            case MethodType():
                return self.describe((value.__func__, value.__self__), stand_in)
            case FunctionType() if _is_local(value.__code__.co_filename):
                return self._function(value, stand_in)
            case FunctionType():
                return value.__module__, value.__qualname__, self.describe(_bound(value), stand_in)
            case ModuleType() if _is_local(getattr(value, "__file__", None)):
                own = {name: each for name, each in vars(value).items() if not name.startswith("__")}
                return self.describe(own, file_digest(Path(str(value.__file__))))
            case ModuleType():
                return value.__name__
            case type():
                return value.__module__, value.__qualname__, self._members(value, stand_in)
            case list() | tuple():
                return [self.describe(each, stand_in) for each in value]
            case dict():
                return [self.describe(pair, stand_in) for pair in value.items()]
            case str() | PurePath() if str(self._root) in str(value):
                # Each cluster worker has the suite in another folder.
                return str(value).replace(str(self._root), "")
            case _ if not own_object and callable(value) and hasattr(value, "__wrapped__"):
                return self.describe(value.__wrapped__, stand_in)
        whole: object = case_digest(value)
        if own_object and not whole:
            whole = self.describe(object.__getstate__(value), stand_in)
        return whole or stand_in, self.describe(type(value), stand_in)

    def _members(self, kind: type, stand_in: object) -> list[object]:
        """The methods and public attributes that local code gives a class, and the files that do."""
        found: list[object] = []
        for base in filter(_is_local_class, kind.__mro__):
            file = _file_of(base)
            found.append(digest := file and file_digest(Path(file)))
            for name, each in vars(base).items():
                member = each.fget if isinstance(each, property) else getattr(each, "__func__", each)
                if isinstance(member, FunctionType) or not name.startswith("_"):
                    found.append((name, self.describe(member, (digest, stand_in))))
        return found

    def _function(self, function: FunctionType, stand_in: object) -> object:
        file, codes = Path(function.__code__.co_filename), list(_nested(function.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}
        imported = [
            file_digest(folder / f"{step.argval.replace('.', '/')}.py")
            for step in steps
            if step.opname == "IMPORT_NAME"
            for folder in (self._root, file.parent)
        ]
        constants = [
            [case_digest(each) for each in code.co_consts if not isinstance(each, CodeType)] for code in codes
        ]
        digest = file_digest(file)
        values = self.describe(used, digest), self.describe(_bound(function), (digest, stand_in))
        # Its relative paths start at its folder, so the same words mean other files elsewhere.
        folder = file.parent.relative_to(self._root) if file.is_relative_to(self._root) else file.parent
        return [(code.co_code, code.co_names) for code in codes], constants, values, imported, str(folder)


def _bound(function: FunctionType) -> object:
    """The values that a function was given when it was made."""
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that is not set yet
            closure.append(cell.cell_contents)
    return closure, function.__defaults__, function.__kwdefaults__


def _file_of(kind: type) -> str | None:
    return getattr(sys.modules.get(kind.__module__), "__file__", None)


def _is_local_class(kind: type) -> bool:
    return _is_local(_file_of(kind))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


def _is_local(file: str | None) -> bool:
    if not file or file.startswith(("<", *(f"{folder}/" for folder in _INSTALLED))):
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(file.split("/"))
