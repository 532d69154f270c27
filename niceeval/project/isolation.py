"""The changes that an open suite makes to the process, each undone when the suite is closed."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from dotenv import load_dotenv

from niceeval.model import UsageError
from niceeval.project.asserts import rewriting_helpers

# A suite may hold the checkout or the script that runs it.
_NEVER_THE_SUITES = ("__main__", "sitecustomize", "usercustomize", "niceeval", "niceeval_sdk")


@contextmanager
def suite_environment(root: Path) -> Iterator[None]:
    """Adds the suite's `.env` to the environment. Afterwards, what its code set is undone as well."""
    before, folder = dict(os.environ), os.getcwd()
    try:
        try:
            load_dotenv(root / ".env", encoding="utf-8-sig")
        except (UnicodeDecodeError, OSError) as error:
            raise UsageError(f".env cannot be read ({error}). Save it as UTF-8.") from None
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())
        if os.path.isdir(folder):
            os.chdir(folder)


@contextmanager
def suite_imports(root: Path) -> Iterator[None]:
    """Lets the suite import its own modules afresh, and forgets them afterwards.

    A module that the program has imported is set aside meanwhile, if the suite has one of that name.
    Otherwise the suite would run another suite's `helper`, or its own from before an edit.
    """
    path, modules = list(sys.path), dict(sys.modules)
    own = {each.stem for each in root.glob("*.py")}
    # A folder needs no __init__.py to be imported.
    own |= {each.parent.name for each in root.glob("*/*.py")} | {"evals", "experiments"}
    package = enclosing_package(root)
    top = package or root
    for name, module in modules.items():
        if (name.partition(".")[0] in own and _is_local(name, module, ["/"])) or _is_local(
            name, module, [top]
        ):
            _forget(name)
    sys.path.insert(0, str(root))
    if package and str(package.parent) not in path:
        sys.path.append(str(package.parent))
    importlib.invalidate_caches()
    try:
        with rewriting_helpers(root):
            yield
    finally:
        folders = [str(top), *(os.path.abspath(each) for each in sys.path if each not in path)]
        for name, module in list(sys.modules.items()):
            if module is not modules.get(name) and _is_local(name, module, folders):
                _forget(name)
        sys.modules.update((name, module) for name, module in modules.items() if name not in sys.modules)
        sys.path[:] = path


def _forget(name: str) -> None:
    """Removes a module, so that the next import reads its source as it is then.

    Python checks bytecode by the source's size and whole second. Bytecode written within that second
    could hide a second edit, such as a program's that tries one value after another.
    """
    attributes = _attributes(sys.modules.pop(name))
    source, cached = attributes.get("__file__"), attributes.get("__cached__")
    with suppress(OSError):
        if source and cached and source != cached and os.path.getmtime(cached) < os.path.getmtime(source) + 2:
            os.remove(cached)


def _attributes(module: object) -> dict[str, Any]:
    # Not getattr, which would wake a lazy module.
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}


def enclosing_package(root: Path) -> Path | None:
    """The folder of the outermost package that the suite is, or lies directly inside."""
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), root.parents))
    if packages:
        return packages[-1]
    return root if (root / "__init__.py").is_file() else None


def _is_local(name: str, module: object, folders: Collection[str | Path]) -> bool:
    """Whether a module comes from one of these folders, and is not part of Python or installed."""
    top = name.partition(".")[0]
    if top in _NEVER_THE_SUITES or top in sys.stdlib_module_names:
        return False
    attributes = _attributes(module)
    place = attributes.get("__file__") or next(iter(getattr(attributes.get("__path__"), "_path", ())), "")
    prefixes = tuple(os.path.join(folder, "") for folder in folders)
    return (
        str(place).startswith(prefixes) and "/site-packages/" not in place and "/dist-packages/" not in place
    )
