"""Reads an eval's code, to tell an edit to its assertions from any other edit."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from niceeval.context import EvalContext, EvalSandbox, Session, Turn
from niceeval.model.file_digests import file_digest
from niceeval.project import Eval, Suite
from niceeval.project.edits import defined_by, function_name, without_prose
from niceeval.project.sources import Sources

_ASSERTIONS = {"judge", "require", "require_input_request", "expect_ok", "metric", "log"} | {
    name
    for kind in (EvalContext, EvalSandbox, Session, Turn)
    for name in dir(kind)
    if getattr(getattr(kind, name), "__annotations__", {}).get("return") == "Handle"
}
# What a replay would find otherwise than the run did, and which no audit event shows.
_UNRECORDED = {"exists", "is_file", "is_dir", "isfile", "isdir", "stat", "getsize", "getmtime"}
_UNRECORDED |= {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "now"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True, slots=True)
class Shape:
    """Digests of one eval's code. Comments, layout and other evals change neither."""

    whole: str
    without_assertions: str
    is_recorded: bool
    """False if it looks at its fixture, the disk or the clock outside `t.record`."""
    files: frozenset[Path]
    """Its file, the modules that it imports, and the data that those read as they load."""


class Code:
    """The code of a suite's evals as it is now."""

    def __init__(self, suite: Suite) -> None:
        self._suite, self._sources = suite, Sources(suite)
        self._modules: dict[Path, _Module] = {}
        self._shapes: dict[tuple[str, str], Shape] = {}

    def shape(self, item: Eval) -> Shape:
        key = item.file, function_name(item.id, item.file)
        if key not in self._shapes:
            self._shapes[key] = self._shape(self._suite.root / item.file, key[1])
        return self._shapes[key]

    def line(self, location: str | None) -> str:
        """The text at a `file:line` of an eval or a helper whose shape has been asked for."""
        file, _, number = (location or "").rpartition(":")
        module = self._modules.get(self._suite.root / file)
        return "".join(module.lines[int(number) - 1 : int(number)]).strip() if module else ""

    def lines(self) -> set[str]:
        """The texts of all such lines."""
        return {line.strip() for module in self._modules.values() for line in module.lines}

    def _shape(self, file: Path, name: str) -> Shape:
        files = self._sources.files(file)
        for each in files:
            if each.suffix == ".py" and each not in self._modules:
                self._modules[each] = _Module(each)
        own, others = self._modules[file], [each for each in files if each != file]
        helpers = [self._modules[each] for each in others if each.suffix == ".py"]
        data = [(str(each), file_digest(each)) for each in others if each.suffix != ".py"]
        return Shape(
            _hash(own.whole.used_by(name), [each.whole.digest for each in helpers], data),
            _hash(own.stripped.used_by(name), [each.stripped.digest for each in helpers], data),
            not _looks_outside(name, [own, *helpers]),
            frozenset(files),
        )


class _Module:
    def __init__(self, file: Path) -> None:
        self._source = b""
        with suppress(OSError):
            self._source = file.read_bytes()
        self.lines = [line.decode(errors="replace") for line in self._source.splitlines()]

    @cached_property
    def whole(self) -> _Body:
        return _Body(self._parse())

    @cached_property
    def stripped(self) -> _Body:
        return _Body(_Stripper(self.whole.names).visit(self._parse()))

    def _parse(self) -> ast.Module:
        try:
            return without_prose(ast.parse(self._source))
        except (SyntaxError, ValueError):
            return ast.Module([ast.Expr(ast.Constant(self._source))], [])


class _Body:
    """A module's top-level statements. A dataset is left out, since each case has a digest of its own."""

    def __init__(self, tree: ast.Module) -> None:
        datasets: set[str | None] = set()
        for statement in tree.body:
            for call in filter(_is_define_eval, getattr(statement, "decorator_list", ())):
                for keyword in [each for each in getattr(call, "keywords", ()) if each.arg == "cases"]:
                    call.keywords.remove(keyword)
                    datasets.add(getattr(keyword.value, "id", ""))
        self.statements = [part for each in tree.body for part in _one_name_each(each)]
        self.names = {name for each in self.statements for name in defined_by(each) if name}
        self._always = [
            each for each in self.statements if _has_effects(each) and datasets.isdisjoint(defined_by(each))
        ]

    @cached_property
    def digest(self) -> str:
        return _hash([ast.dump(each) for each in self.statements if not _imports_ours(each)])

    def used_by(self, name: str) -> list[str]:
        """The statements that `name` leads to, and those that do something as the module loads."""
        used, names = set(self._always), {name} | _loaded(self._always)
        while more := [each for each in self.statements if each not in used and names & {*defined_by(each)}]:
            used.update(more)
            names |= _loaded(more)
        return [ast.dump(each) for each in self.statements if each in used]


class _Stripper(ast.NodeTransformer):
    """Removes assertions, and the variables and branches that only they need.

    What they await stays, since it may send or record something.
    """

    def __init__(self, top_level: set[str]) -> None:
        self._top_level = top_level
        self._needed: set[str] | None = None

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if self._needed is not None:
            return self.generic_visit(node)
        while (needed := _loaded([node]) | _declared(node)) != self._needed:
            self._needed = needed
            self.generic_visit(node)
        self._needed = None
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        return _awaits_in(node)

    def visit_Expr(self, node: ast.Expr) -> ast.stmt | list[ast.stmt]:
        return _awaits_in(node) if self._is_assertion(node.value) else node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt | list[ast.stmt]:
        match node.targets:
            case [ast.Name(id=name)] if self._needed is not None and name not in self._needed:
                calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
                if self._is_assertion(node.value) or not any(_chain(c)[0] in self._top_level for c in calls):
                    return _awaits_in(node.value)
                return ast.Expr(node.value)
        return node

    def visit_If(self, node: ast.If) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        return node if node.body or node.orelse else _awaits_in(node.test)

    def visit_For(self, node: ast.For) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        return node if node.body or node.orelse else _awaits_in(node.iter)

    def visit_With(self, node: ast.With) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        return node.body if all(_chain(each.context_expr)[1:] == ["group"] for each in node.items) else node

    def _is_assertion(self, node: ast.expr) -> bool:
        start, *attributes = _chain(node)
        return start not in self._top_level and not _ASSERTIONS.isdisjoint(attributes)


def _awaits_in(node: ast.AST) -> list[ast.stmt]:
    """The parts of an assertion that may do more than assert. A replay checks judges and commands itself."""
    replayed = isinstance(node, ast.Await) and not {"judge", "sandbox"}.isdisjoint(_chain(node))
    if isinstance(node, ast.Await | ast.NamedExpr) and not replayed:
        return [ast.Expr(node)]
    if isinstance(node, ast.Call) and _chain(node)[-1] == "record":
        return [ast.Expr(node)]
    found = [each for child in ast.iter_child_nodes(node) for each in _awaits_in(child)]
    # The loop of a comprehension says what its awaits are given.
    return [ast.Expr(node)] if found and isinstance(node, ast.expr) and hasattr(node, "generators") else found


def _chain(node: ast.AST) -> list[str]:
    """The names along `a.b(...).c`. The first is "" if the chain starts with no name."""
    match node:
        case ast.Call(func=inner) | ast.Await(value=inner) | ast.Subscript(value=inner):
            return _chain(inner)
        case ast.Attribute(value=inner, attr=name):
            return [*_chain(inner), name]
    return [getattr(node, "id", "")]


def _looks_outside(name: str, modules: list[_Module]) -> bool:
    """Whether the function, or one that it names, reads something that a recording does not hold."""
    statements = [each for module in modules for each in module.whole.statements]
    names = [name]
    for each in names:
        for function in (one for one in statements if isinstance(one, _FUNCTIONS) and one.name == each):
            for node in _replayed_nodes(function.body):
                if isinstance(node, ast.Attribute) and node.attr == "fixture":
                    return True
                called = _chain(node) if isinstance(node, ast.Call) else [""]
                if called[-1] in _UNRECORDED and "sandbox" not in called:
                    return True
                if (word := getattr(node, "id", None) or getattr(node, "attr", None)) and word not in names:
                    names.append(word)
    return False


def _replayed_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walks code, apart from what is recorded or sent, which the replay compares."""
    for node in nodes:
        if not (isinstance(node, ast.Call) and _chain(node)[1:] in (["record"], ["send"])):
            yield node
            yield from _replayed_nodes(ast.iter_child_nodes(node))


def _has_effects(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        calls = (_chain(each) for each in ast.walk(statement) if isinstance(each, ast.Call))
        if any(each != ["re", "compile"] for each in calls):
            return True
    decorators = getattr(statement, "decorator_list", ())
    return not defined_by(statement) or (bool(decorators) and not any(map(_is_define_eval, decorators)))


def _is_define_eval(decorator: ast.expr) -> bool:
    return _chain(decorator)[-1] == "define_eval"


def _imports_ours(statement: ast.stmt) -> bool:
    """Whether it imports a matcher or the like by its own name."""
    match statement:
        case ast.ImportFrom(module="niceeval.expect", names=[ast.alias(asname=None)]):
            return True
    return False


def _one_name_each(statement: ast.stmt) -> list[ast.stmt]:
    """Splits an import, so that one more name in it changes nothing for the others."""
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [each], statement.level) for each in statement.names]
    return [statement]


def _loaded(nodes: Iterable[ast.AST]) -> set[str]:
    names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return {each.id for each in names if not isinstance(each.ctx, ast.Store)}


def _declared(function: ast.AST) -> set[str]:
    shared = (each for each in ast.walk(function) if isinstance(each, ast.Global | ast.Nonlocal))
    return {name for each in shared for name in each.names}


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
