"""A suite's eval files as pytest's collectors, with a test for each eval in each experiment."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from niceeval.model import UsageError
from niceeval.project import Eval
from niceeval.project.discovery import find_root
from niceeval.pytest_plugin.suite import SessionSuite

# As markers, these tags would change how a test runs.
_ACTIVE_MARKERS = re.compile(
    r"_.*|skip(if)?|xfail|parametrize|usefixtures|filterwarnings|timeout|asyncio|anyio"
)


def path_in_evals(path: Path) -> str | None:
    """The path from its suite's root, if it lies in the suite's `evals/`."""
    try:
        relative = path.relative_to(find_root(path.parent))
    except UsageError:
        return None
    hidden = any(part.startswith(".") for part in relative.parts)
    return relative.as_posix() if relative.parts[0] == "evals" and not hidden else None


class EvalFile(pytest.File):
    """One `_eval.py` file."""

    def __init__(
        self, *, suite: SessionSuite, file: str, run: Callable[[EvalItem], None], **node: Any
    ) -> None:
        super().__init__(**node)
        self._pairs, self._prefix, self._run = suite.by_file.get(file, []), file[6:-8], run

    def collect(self) -> Iterator[EvalItem]:
        for experiment, item in self._pairs:
            name = f"{item.id.removeprefix(f'{self._prefix}/')}[{experiment}]"
            # Given as text, an id is parsed as those that `--lf` has stored are.
            node = {"name": name, "nodeid": f"{self.nodeid}::{name}"}
            yield EvalItem.from_parent(self, experiment=experiment, item=item, run=self._run, **node)


class EvalItem(pytest.Item):
    """All attempts at one eval in one experiment."""

    def __init__(self, *, experiment: str, item: Eval, run: Callable[[EvalItem], None], **node: Any) -> None:
        super().__init__(**node)
        self.experiment, self.eval, self._run = experiment, item, run
        self.add_marker("niceeval")
        for tag in item.options.tags:
            name = re.sub(r"[^\w.+-]", "_", tag) or "_"
            name = f"tag_{name}" if _ACTIVE_MARKERS.fullmatch(name) else name
            if not any(re.split("[:(]", line)[0].strip() == name for line in self.config.getini("markers")):
                self.config.addinivalue_line("markers", f"{name}: a tag of evals")
            self.add_marker(name)

    def runtest(self) -> None:
        self._run(self)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, max(self.eval.info().line - 1, 0), self.name
