"""Rewrites the suite's `assert` statements, so that one that fails shows the values that it compared.

Each part is evaluated once, in its usual order, and every line keeps its number. The AssertionError is the
usual one, with the values as a note.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar

from niceeval.expect.compare import differences
from niceeval.model.callers import in_suite
from niceeval.model.text import shorten

T = TypeVar("T")

MAX_SHOWN = 500
MAX_VALUES = 12

# No program can use these names.
_CLASS, _VALUES = "@AssertValues", "@values"
_SHORT = 40
_STANDARD_LIBRARY = f"{Path(ast.__file__).parent}/"


def compile_with_asserts(source: bytes, file: str, namespace: dict[str, Any]) -> CodeType:
    """Compiles a module that is to run in `namespace`. Its asserts hold under `python -O` too."""
    tree = compile(source, file, "exec", ast.PyCF_ONLY_AST, dont_inherit=True, optimize=0)
    namespace[_CLASS] = _Values
    try:
        return compile(_Rewriter().visit(tree), file, "exec", dont_inherit=True, optimize=0)
    except RecursionError:
        return compile(source, file, "exec", dont_inherit=True, optimize=0)


@contextmanager
def rewriting_helpers(root: Path) -> Iterator[None]:
    """Rewrites the asserts of the modules that are imported from the suite's folder."""
    finder = _Finder(root)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        with suppress(ValueError):
            sys.meta_path.remove(finder)


class _Finder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        ours = name.partition(".")[0] in ("niceeval", "niceeval_sdk")
        if spec and type(spec.loader) is SourceFileLoader and not ours and self._holds(spec.loader.path):
            spec.loader = _Loader(name, spec.loader.path)
        return spec

    def _holds(self, file: str) -> bool:
        # Python itself may be installed inside the suite's folder.
        return bool(in_suite(self._root, file)) and not file.startswith(_STANDARD_LIBRARY)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        source = self.get_data(self.path)
        if b"assert" in source:
            exec(compile_with_asserts(source, self.path, vars(module)), vars(module))
        else:
            super().exec_module(module)


class _Values:
    """The values that the parts of one `assert` have taken."""

    def __init__(self) -> None:
        self._seen: dict[str, object] = {}

    def value(self, label: str, value: T) -> T:
        self._seen[label] = value
        return value

    def data(self, label: str, value: T) -> T:
        """Notes a value unless it is a module, a function, a part of niceeval, or has no repr of its own."""
        kind: Any = type(value)
        plain = kind.__repr__ is object.__repr__ or kind.__module__.startswith("niceeval.context")
        return value if plain or callable(value) or kind is ModuleType else self.value(label, value)

    def failure(self, equality: bool, *message: object) -> AssertionError:
        error, seen = AssertionError(*message), self._seen
        labels = sorted(seen, key=lambda label: label not in ("left: ", "right:"))[:MAX_VALUES]
        lines = [f"{label} {_shown(seen[label])}" for label in labels]
        if equality:
            lines += _first_differences(seen["left: "], seen["right:"])
        if lines:
            error.add_note("\n".join(lines))
        return error


def _shown(value: object) -> str:
    try:
        return shorten(repr(value), MAX_SHOWN)
    except Exception as error:
        return f"<{type(value).__name__}, whose repr raised {type(error).__name__}>"


def _first_differences(left: object, right: object) -> list[str]:
    """Says where two long values differ."""
    if max(len(_shown(left)), len(_shown(right))) <= _SHORT:
        return []
    if isinstance(left, str) and isinstance(right, str):
        pairs = enumerate(zip(left, right, strict=False))
        index = next((n for n, (a, b) in pairs if a != b), min(len(left), len(right)))
        return [f"they differ from index {index}"]
    with suppress(Exception):
        if _is_plain(left) and _is_plain(right):
            return differences(right, left, exact=True)[:3]
    return []


def _is_plain(value: object) -> bool:
    """Whether comparing the value again runs no code of the suite's."""
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, float, bool)


class _Rewriter(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.stmt | list[ast.stmt]:
        test = node.test
        if isinstance(test, ast.Tuple):
            return node  # Python warns that it is always true.
        equality = False
        if isinstance(test, ast.Compare) and len(test.ops) == 1:
            equality = isinstance(test.ops[0], ast.Eq)
            test.left = _noted("left: ", _with_parts_noted(test.left))
            test.comparators = [_noted("right:", _with_parts_noted(test.comparators[0]))]
        else:
            test = (
                _value_noted(test) if isinstance(test, ast.Name | ast.Attribute) else _with_parts_noted(test)
            )
        arguments = [ast.Constant(equality), *([node.msg] if node.msg else [])]
        failure = ast.Call(ast.Attribute(ast.Name(_VALUES, ast.Load()), "failure", ast.Load()), arguments, [])
        statements: list[ast.stmt] = [
            ast.Assign([ast.Name(_VALUES, ast.Store())], ast.Call(ast.Name(_CLASS, ast.Load()), [], [])),
            ast.If(ast.UnaryOp(ast.Not(), test), [ast.Raise(failure, None)], []),
            ast.Delete([ast.Name(_VALUES, ast.Del())]),
        ]
        return [ast.fix_missing_locations(ast.copy_location(each, node)) for each in statements]


def _with_parts_noted(node: ast.expr) -> ast.expr:
    """Notes the operands of an expression. Lambdas and comprehensions are left as they are."""
    match node:
        case ast.BoolOp():
            node.values = [_condition_noted(each) for each in node.values]
        case ast.UnaryOp():
            node.operand = _condition_noted(node.operand)
        case ast.Compare():
            node.left, node.comparators = _value_noted(node.left), [*map(_value_noted, node.comparators)]
        case ast.BinOp():
            node.left, node.right = _value_noted(node.left), _value_noted(node.right)
        case ast.Call():
            if isinstance(method := node.func, ast.Attribute):
                method.value = _value_noted(method.value, only_data=True)
            node.args = [_value_noted(each, only_data=True) for each in node.args]
    return node


def _condition_noted(node: ast.expr) -> ast.expr:
    is_logic = isinstance(node, ast.BoolOp | ast.UnaryOp | ast.Compare)
    return _with_parts_noted(node) if is_logic else _value_noted(node, only_data=True)


def _value_noted(node: ast.expr, *, only_data: bool = False) -> ast.expr:
    if not isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.BinOp | ast.Await):
        return _with_parts_noted(node)
    label = f"where {shorten(ast.unparse(node), 80)} ="
    return _noted(label, _with_parts_noted(node), "data" if only_data else "value")


def _noted(label: str, node: ast.expr, method: str = "value") -> ast.expr:
    function = ast.Attribute(ast.Name(_VALUES, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(function, [ast.Constant(label), node], []), node)
