"""The changes that an open suite makes to the process, each undone when the suite is closed."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from dotenv import load_dotenv

from niceeval.model import UsageError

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
    own |= {each.parent.name for each in root.glob("*/__init__.py")} | {"evals", "experiments"}
    for name, module in modules.items():
        if (name.partition(".")[0] in own and _is_local(name, module, ["/"])) or _is_local(
            name, module, [root]
        ):
            del sys.modules[name]
    sys.path.insert(0, str(root))
    if (above := _above_package(root)) and str(above) not in path:
        sys.path.append(str(above))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        folders = [str(root), *(os.path.abspath(each) for each in sys.path if each not in path)]
        for name, module in list(sys.modules.items()):
            if module is not modules.get(name) and _is_local(name, module, folders):
                del sys.modules[name]
        sys.modules.update((name, module) for name, module in modules.items() if name not in sys.modules)
        sys.path[:] = path


def _above_package(root: Path) -> Path | None:
    """The folder from which to import the package that the suite is, or lies directly inside."""
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), root.parents))
    if packages:
        return packages[-1].parent
    return root.parent if (root / "__init__.py").is_file() else None


def _is_local(name: str, module: object, folders: Collection[str | Path]) -> bool:
    """Whether a module comes from one of these folders, and is not part of Python or installed."""
    top = name.partition(".")[0]
    if top in _NEVER_THE_SUITES or top in sys.stdlib_module_names:
        return False
    # Not getattr, which would wake a lazy module.
    attributes = object.__getattribute__(module, "__dict__") if issubclass(type(module), type(sys)) else {}
    place = attributes.get("__file__") or next(iter(getattr(attributes.get("__path__"), "_path", ())), "")
    prefixes = tuple(os.path.join(folder, "") for folder in folders)
    return (
        str(place).startswith(prefixes) and "/site-packages/" not in place and "/dist-packages/" not in place
    )
