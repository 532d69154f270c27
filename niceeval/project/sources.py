"""What a file of code rests on: the local modules that it imports, and the files that they read."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from niceeval.model.file_digests import file_digest
from niceeval.project.discovery import Suite
from niceeval.project.isolation import enclosing_package


class Sources:
    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._package = enclosing_package(suite.root)
        self._needs: dict[Path, list[Path]] = {}
        root, unexplained = suite.root, set()
        for file, modules in suite.inputs.ran_for.items():
            unexplained |= {root / module for module in modules} - set(self._closure([root / file]))
        # No import statement leads to these, so any file may use them.
        self._unexplained = sorted(unexplained)

    def digests(self, file: Path) -> list[str]:
        return [file_digest(path) for path in self.files(file)]

    def files(self, file: Path) -> list[Path]:
        return self._closure([file, *self._unexplained])

    def modules_for(self, file: Path, code: ast.AST) -> list[Path]:
        """The local modules that some of a file's code imports, directly or through others."""
        return [path for path in self._closure(self._imported_by(file, code)) if path.suffix == ".py"]

    def _closure(self, found: list[Path]) -> list[Path]:
        for each in found:
            if each not in self._needs:
                self._needs[each] = self._needed_by(each)
            found += [path for path in self._needs[each] if path not in found]
        return found

    def _needed_by(self, file: Path) -> list[Path]:
        try:
            tree = ast.parse(file.read_bytes() if file.suffix == ".py" else "")
        except (SyntaxError, ValueError, OSError):
            return []
        root = self._suite.root
        read = {root / path for path in self._suite.inputs.read_by.get(os.path.relpath(file, root), ())}
        # Each case has a digest of its own, so that editing one row leaves the others' results standing.
        cases = {(file.parent / name).resolve() for name in _only_cases(tree)}
        return [*self._imported_by(file, tree), *sorted(path for path in read if path.resolve() not in cases)]

    def _imported_by(self, file: Path, tree: ast.AST) -> list[Path]:
        places = []
        for level, name in imported_names(tree):
            parts = name.split(".")
            starts = [*file.parents[level - 1 : level]] if level else [self._suite.root, file.parent]
            if self._package and not level and parts[0] == self._package.name:
                starts.append(self._package.parent)
            for start in starts:
                places += [start.joinpath(*parts[: n + 1]) for n in range(len(parts))]
        modules = (path for place in places for path in (Path(f"{place}.py"), place / "__init__.py"))
        return [*filter(os.path.isfile, dict.fromkeys(modules))]


def imported_names(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """The number of leading dots, and the dotted name, of all that the code imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names)


def _only_cases(tree: ast.AST) -> set[str]:
    """The files whose rows go from `load_cases` to `cases=`, straight or by one name, and nowhere else."""
    nodes = list(ast.walk(tree))
    given = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == "cases"]
    loads = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                uses = [each for each in loads if each.id == name]
                given += [value] if uses and all(each in given for each in uses) else []
    names: dict[ast.AST, str] = {}
    for value in given:
        match value:
            case ast.Call(
                func=ast.Name(id="load_cases" | "load_conversations"),
                args=[ast.Constant(value=str(name)) as literal, *_],
            ):
                names[literal] = name
    elsewhere = {node.value for node in nodes if isinstance(node, ast.Constant) and node not in names}
    return {name for name in names.values() if name not in elsewhere}
