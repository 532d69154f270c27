"""Writes docs/reference.md from the docstrings of the public modules. It reads them and imports nothing."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
PAGE = REPO / "docs/reference.md"
MODULES = [
    "niceeval",
    "niceeval.expect",
    "niceeval.sandbox",
    "niceeval.agents",
    "niceeval.agents.converters",
    "niceeval.tasks",
    "niceeval.results",
    "niceeval.reporters",
    "niceeval.testing",
    "niceeval_sdk",
    "niceeval_sdk.events",
    "niceeval_sdk.streams",
    "niceeval_sdk.converters",
]
# Evals use these through `t`, and never import them.
RETURNED = {
    "niceeval.context.scope": ["Scope"],
    "niceeval.context.handles": ["Handle", "PendingHandle"],
    "niceeval.context.judging": ["JudgeScope"],
    "niceeval.model": ["ToolCall", "InputRequest", "Usage"],
}
INTRO = """\
# API reference

<!-- Generated from the docstrings by scripts/reference.py. Edit those, then run `make generate`. -->

These modules are public, and programs that use the names below keep working in later releases.
Other modules are internal and may move, except for what an example in this manual imports.
"""

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Definition:
    """A function, class or variable, and the module that defines it."""

    module: str
    node: ast.stmt
    doc: str


@cache
def parse(module: str) -> ast.Module | None:
    """The syntax tree of one of our modules, or None for any other."""
    stem = (REPO / "sdk_python" if module.startswith("niceeval_sdk") else REPO) / module.replace(".", "/")
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        if module.startswith("niceeval") and path.is_file():
            tree = ast.parse(path.read_text("utf-8"))
            package = module if path.stem == "__init__" else module.rpartition(".")[0]
            for node in ast.walk(tree):
                if isinstance(node, ast.ImportFrom) and node.level:
                    node.module = f"{package.rsplit('.', node.level - 1)[0]}.{node.module or ''}".strip(".")
            return tree
    return None


def defined_in(module: str, body: list[ast.stmt]) -> dict[str, Definition]:
    """What a block defines, by name. A variable's docstring is the string on the line below it."""
    found = {}
    for node, after in pairwise([*body, None]):
        if isinstance(node, Function | ast.ClassDef):
            if not any(ast.unparse(each).endswith(".setter") for each in node.decorator_list):
                found[node.name] = Definition(module, node, ast.get_docstring(node) or "")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            doc = after and ast.get_docstring(ast.Module([after], []))
            found[ast.unparse(target)] = Definition(module, node, doc or "")
    return found


@cache
def find(module: str, name: str) -> Definition | None:
    """Follows a name through imports and aliases to where it is defined."""
    if (tree := parse(module)) is None:
        return None
    if own := defined_in(module, tree.body).get(name):
        is_alias = isinstance(own.node, ast.Assign) and isinstance(own.node.value, ast.Name)
        return (is_alias and find(module, ast.unparse(own.node).partition(" = ")[2])) or own
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module != module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(str(node.module), alias.name)
    return None


def exports(module: str) -> dict[str, Definition]:
    """What `__all__` lists, less submodules; or else the functions and classes with public names."""
    tree = parse(module)
    assert tree, f"there is no module {module}"
    own = defined_in(module, tree.body)
    if "__all__" in own:
        names = ast.literal_eval(ast.unparse(own["__all__"].node).partition(" = ")[2])
    else:
        names = [
            n for n, each in own.items() if n[0] != "_" and isinstance(each.node, Function | ast.ClassDef)
        ]
    found = {name: find(module, name) for name in names}
    assert all(each or parse(f"{module}.{name}") for name, each in found.items()), (
        f"a name of {module} is lost"
    )
    return {name: each for name, each in found.items() if each}


@cache
def sections() -> dict[str, dict[str, Definition]]:
    """The page's sections, each with its names."""
    returned = {
        name: each for home, names in RETURNED.items() for name in names if (each := find(home, name))
    }
    first, *rest = ((module, exports(module)) for module in MODULES)
    return dict([first, ("Assertions and returned objects", returned), *rest])


def bases(item: Definition) -> list[Definition]:
    """Those of a class's bases that are ours."""
    named = item.node.bases if isinstance(item.node, ast.ClassDef) else []
    return [base for each in named if (base := find(item.module, ast.unparse(each).partition("[")[0]))]


def members(item: Definition) -> dict[str, Definition]:
    """A class's members, with the inherited ones. An override with no docstring takes its base's."""
    found = {name: each for base in reversed(bases(item)) for name, each in members(base).items()}
    for name, each in defined_in(item.module, getattr(item.node, "body", [])).items():
        found[name] = replace(each, doc=each.doc or (found[name].doc if name in found else ""))
        if name == "__init__" and isinstance(each.node, Function):
            attributes = defined_in(item.module, each.node.body).items()
            found |= {n[5:]: a for n, a in attributes if n.startswith("self.") and a.doc}
    return found


def public_members(item: Definition) -> dict[str, Definition]:
    """The members to show. Those of a base that has its own entry are shown there."""
    if not isinstance(item.node, ast.ClassDef):
        return {}
    elsewhere = [each for base in bases(item) if has_entry(base) for each in members(base).values()]
    return {
        name: each
        for name, each in members(item).items()
        if name[0] != "_" and name != "model_config" and each not in elsewhere
    }


def has_entry(item: Definition) -> bool:
    """Whether the page has a heading for this class."""
    return any(item in names.values() for names in sections().values())


def undocumented() -> Iterator[str]:
    """Each public name, method and property that has no docstring."""
    for names in sections().values():
        for name, item in names.items():
            if not item.doc:
                yield f"{item.module}: {name}"
            for member, each in public_members(item).items():
                if not each.doc and isinstance(each.node, Function):
                    yield f"{each.module}: {name}.{member}"


def markdown(doc: str) -> str:
    """A docstring, with its Google-style sections as lists and its example as a code block."""

    def section(found: re.Match[str]) -> str:
        title, body = found[1], textwrap.dedent(found[2]).strip()
        if title.startswith("Example"):
            return f"{title}:\n\n```text\n{body}\n```\n"
        body = re.sub(r"\n +", " ", body)
        if title in ("Args", "Attributes", "Raises"):
            return f"{title}:\n\n" + re.sub(r"(?m)^([\w*., ]+?): ", r"- `\1`: ", body) + "\n"
        return f"{title}: {body}\n"

    titles = "Args|Attributes|Raises|Returns|Yields|Examples?"
    return re.sub(rf"(?m)^({titles}):\n((?:\n* {{4}}.*\n?)+)", section, doc).strip()


def signature(name: str, node: Function) -> str:
    """How a function is called, with one argument on each line if it is long."""
    arguments = re.sub(r"^(self|cls)\b(, /)?(, )?", "", ast.unparse(node.args))
    arguments = re.sub(r"(\w: [^=]+)=", r"\1 = ", arguments)
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    if len(name + arguments + returns) > 100:
        arguments = "\n    " + re.sub(r", (?=\w+: |\*|/)", ",\n    ", arguments) + ",\n"
    return f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{name}({arguments}){returns}"


def field(name: str, item: Definition) -> str:
    """A list item for a field, with its type and default but without their validators."""
    text, node = name, item.node
    if isinstance(node, ast.AnnAssign):
        kind = ast.unparse(node.annotation)
        text += ": " + re.sub(r"^Annotated\[(?:SkipValidation\[(.*?)\]|(.*?)), .*", r"\1\2", kind)
        value = ast.unparse(node.value) if node.value and isinstance(node.target, ast.Name) else ""
        if call := re.fullmatch(r"(?:Field|field|rare)\((.*)\)", value):
            given = re.match(r"default=([^,]+)|default_factory=(\w+)|([^=]*)$", call[1])
            value = (f"{given[2]}()" if given[2] else given[1] or given[3] or "None") if given else ""
        text += f" = {value}" if value else ""
    return f"- `{text}`" + (f": {' '.join(item.doc.split())}" if item.doc else "")


def entry(name: str, item: Definition, level: int = 3) -> Iterator[str]:
    """The paragraphs about one name."""
    yield f"{'#' * level} `{name}`"
    node, shown = item.node, public_members(item)
    if isinstance(node, Function):
        is_property = any(ast.unparse(each).endswith("property") for each in node.decorator_list)
        short = name.rpartition(".")[2]
        kind = ast.unparse(node.returns) if node.returns else "Any"
        yield f"```text\n{f'{short}: {kind}' if is_property else signature(short, node)}\n```"
    # A class whose arguments are not explained is one that niceeval makes for you.
    init = members(item).get("__init__") if isinstance(node, ast.ClassDef) else None
    if init and isinstance(init.node, Function) and (init.doc or "Args:" in item.doc):
        yield f"```text\n{signature(name, init.node)}\n```"
    yield markdown(item.doc)
    yield markdown(init.doc if init else "")
    for base in filter(has_entry, bases(item)):
        yield f"It also has the members of `{getattr(base.node, 'name', '')}`."
    if fields := [field(n, each) for n, each in shown.items() if not isinstance(each.node, Function)]:
        yield "Fields:\n\n" + "\n".join(fields)
    for member, each in shown.items():
        if isinstance(each.node, Function):
            yield from entry(f"{name}.{member}", each, level + 1)


def render() -> str:
    """The whole page."""
    parts = [INTRO + "".join(f"\n- [`{module}`](#{module.replace('.', '')})" for module in MODULES)]
    described: dict[Definition, str] = {}
    for title, names in sections().items():
        tree = parse(title) if title in MODULES else None
        parts += [f"## {title}", markdown((tree and ast.get_docstring(tree)) or "")]
        for name, item in names.items():
            same = described.setdefault(item, f"{title}.{name}")
            parts += entry(name, item) if same == f"{title}.{name}" else [f"### `{name}`", f"See `{same}`."]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
