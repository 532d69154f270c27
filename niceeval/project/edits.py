"""Digests of each eval's own code and case, by which `compare` tells that an eval was edited."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterable
from pathlib import Path

from niceeval.project.datasets import case_digest
from niceeval.project.discovery import Suite
from niceeval.project.sources import Sources

_DOCUMENTED = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def eval_digests(suite: Suite, ids: Iterable[str]) -> dict[str, str]:
    """A digest for each eval. Comments, layout, other evals and other cases do not change it."""
    sources = Sources(suite)
    files: dict[str, _EvalFile] = {}
    found = {}
    for item in map(suite.evals.__getitem__, ids):
        if item.file not in files:
            files[item.file] = _EvalFile(suite.root / item.file, suite.sources[item.file], sources)
        code = files[item.file].digest(function_name(item.id, item.file))
        found[item.id] = _hash(code, case_digest(item.arguments[0]) if item.arguments else "")
    return found


def function_name(eval_id: str, file: str) -> str:
    """The name that an eval has in its file."""
    prefix = file.removeprefix("evals/").removesuffix("_eval.py")
    return eval_id.removeprefix(f"{prefix}/").partition("/")[0]


def own_code(source: str, name: str) -> str:
    """What the eval `name` uses of its file, without comments. Of a file that does not parse, all."""
    try:
        return ast.unparse(_Statements(source).used_by(name))
    except (SyntaxError, ValueError, RecursionError):
        return source


class _Statements:
    """An eval file's top-level statements, by the names that they define."""

    def __init__(self, source: str) -> None:
        self.body = without_prose(ast.parse(source)).body
        self._defining: dict[str | None, list[int]] = {}
        for place, statement in enumerate(self.body):
            for name in defined_by(statement) or [None]:
                self._defining.setdefault(name, []).append(place)

    def used_by(self, name: str) -> ast.Module:
        """The statements that `name` leads to, and those that define nothing."""
        names: list[str | None] = [name, None]
        places: set[int] = set()
        for each in names:
            for place in set(self._defining.get(each, ())) - places:
                places.add(place)
                names += {node.id for node in ast.walk(self.body[place]) if isinstance(node, ast.Name)}
        return ast.Module([self.body[place] for place in sorted(places)], [])


class _EvalFile:
    """The digests of an eval file's evals, apart from their cases."""

    def __init__(self, file: Path, source: str, sources: Sources) -> None:
        self._file, self._sources = file, sources
        self._statements = _Statements(source)
        self._digests: dict[str, str] = {}
        self._helpers: dict[Path, str] = {}
        for statement in self._statements.body:
            for call in getattr(statement, "decorator_list", ()):
                if isinstance(call, ast.Call):
                    call.keywords = [each for each in call.keywords if each.arg != "cases"]

    def digest(self, name: str) -> str:
        """Covers the statements that `name` uses, and the modules that they import."""
        if name not in self._digests:
            used = self._statements.used_by(name)
            helpers = sorted(map(self._helper, self._sources.modules_for(self._file, used)))
            used.body = [each for each in used.body if not isinstance(each, ast.Import | ast.ImportFrom)]
            self._digests[name] = _hash(ast.unparse(used), helpers)
        return self._digests[name]

    def _helper(self, file: Path) -> str:
        if file not in self._helpers:
            try:
                self._helpers[file] = _hash(ast.unparse(without_prose(ast.parse(file.read_bytes()))))
            except (SyntaxError, ValueError, OSError):
                self._helpers[file] = "unreadable"
        return self._helpers[file]


def defined_by(statement: ast.stmt) -> list[str | None]:
    """The names that a top-level statement binds. Empty if it may do anything else."""
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Import(names=names) | ast.ImportFrom(names=names) if names[0].name != "*":
            return [each.asname or each.name.partition(".")[0] for each in names]
    return []


def without_prose(tree: ast.Module) -> ast.Module:
    """Removes the docstrings, in place."""
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return tree


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
