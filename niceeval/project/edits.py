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
        prefix = item.file.removeprefix("evals/").removesuffix("_eval.py")
        code = files[item.file].digest(item.id.removeprefix(f"{prefix}/").partition("/")[0])
        found[item.id] = _hash(code, case_digest(item.arguments[0]) if item.arguments else "")
    return found


class _EvalFile:
    """An eval file's top-level statements, by the names that they define."""

    def __init__(self, file: Path, source: str, sources: Sources) -> None:
        self._file, self._sources = file, sources
        self._body = _without_prose(ast.parse(source)).body
        self._digests: dict[str, str] = {}
        self._helpers: dict[Path, str] = {}
        self._defining: dict[str | None, list[int]] = {}
        for place, statement in enumerate(self._body):
            for name in _defined_by(statement) or [None]:
                self._defining.setdefault(name, []).append(place)
            for call in getattr(statement, "decorator_list", ()):
                if isinstance(call, ast.Call):
                    call.keywords = [each for each in call.keywords if each.arg != "cases"]

    def digest(self, name: str) -> str:
        """Covers the statements that `name` leads to, those that define nothing, and their imports."""
        if name not in self._digests:
            names: list[str | None] = [name, None]
            places: set[int] = set()
            for each in names:
                for place in set(self._defining.get(each, ())) - places:
                    places.add(place)
                    names += {node.id for node in ast.walk(self._body[place]) if isinstance(node, ast.Name)}
            used = ast.Module([self._body[place] for place in sorted(places)], [])
            helpers = sorted(map(self._helper, self._sources.modules_for(self._file, used)))
            used.body = [each for each in used.body if not isinstance(each, ast.Import | ast.ImportFrom)]
            self._digests[name] = _hash(ast.unparse(used), helpers)
        return self._digests[name]

    def _helper(self, file: Path) -> str:
        if file not in self._helpers:
            try:
                self._helpers[file] = _hash(ast.unparse(_without_prose(ast.parse(file.read_bytes()))))
            except (SyntaxError, ValueError, OSError):
                self._helpers[file] = "unreadable"
        return self._helpers[file]


def _defined_by(statement: ast.stmt) -> list[str | None]:
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Import(names=names) | ast.ImportFrom(names=names) if names[0].name != "*":
            return [each.asname or each.name.partition(".")[0] for each in names]
    return []


def _without_prose(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return tree


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
