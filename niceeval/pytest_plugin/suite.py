"""The one suite of a pytest session, and the plan for the tests that were chosen."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from niceeval.library.options import check_options
from niceeval.model import Settings, UsageError
from niceeval.project import Eval, Experiment, Suite
from niceeval.project.discovery import find_root, under
from niceeval.runner.plan import Plan, make_plan


class SessionSuite:
    """A suite that stays open while pytest runs. Its methods raise UsageError."""

    def __init__(self, start: Path, experiments: Sequence[str]) -> None:
        self._settings = check_options(experiments=experiments).settings
        self._stack, imported = ExitStack(), dict(sys.modules)
        self.suite = self._stack.enter_context(Suite(start))
        # Tests and evals must share what conftest.py has imported, which a suite would import again.
        sys.modules.update(imported)
        self.tests: dict[str, Eval] = {}
        """The marked tests that were collected, as evals."""

    def close(self) -> None:
        imported = dict(sys.modules)
        self._stack.close()
        sys.modules.update(imported)

    def check_holds(self, path: Path) -> None:
        if (root := find_root(path).resolve()) != self.suite.root:
            raise UsageError(f"pytest runs one suite at a time, and found {self.suite.root} and {root}.")

    @cached_property
    def experiments(self) -> dict[str, Experiment]:
        if not (found := self.suite.experiments(self._settings.experiments)):
            raise UsageError(f"{self.suite.root / 'experiments'} holds no experiment.")
        return found

    def experiments_named(self, names: Sequence[str]) -> dict[str, Experiment]:
        """Those of the session's experiments that a mark names, or all if it names none."""
        if names:
            self.suite.experiments(names)  # A name that matches nothing is refused.
        chosen = self.experiments.items()
        return {key: each for key, each in chosen if not names or any(under(name, key) for name in names)}

    @cached_property
    def by_file(self) -> dict[str, list[tuple[str, Eval]]]:
        """What `niceeval exp` would run: for each eval file, pairs of an experiment's id and an eval."""
        found = defaultdict(list)
        for experiment in make_plan(self.suite, self._settings, self.experiments).experiments:
            for item in experiment.evals:
                found[item.file].append((experiment.info.id, item))
        return found

    def plan(self, chosen: Iterable[tuple[str, str]]) -> Plan:
        """The plan for these pairs of an experiment's and an eval's id."""
        evals = defaultdict(set)
        for experiment, name in chosen:
            evals[experiment].add(name)
        names = set().union(*evals.values())
        if clash := self.tests.keys() & self.suite.evals.keys():
            raise UsageError(f"A test and an eval both have the id {min(clash)}. Rename one.")
        whole = names.isdisjoint(self.tests) and all(
            item.id in evals[experiment]
            for pairs in self.by_file.values()
            for experiment, item in pairs
            if experiment in evals
        )
        self.suite.evals.update(self.tests)
        # An experiment's own choice of evals was applied at collection, and does not cover tests.
        everything = {"evals": None, "exclude": (), "tags": ()}
        definitions = {key: self.experiments[key].model_copy(update=everything) for key in evals}
        plan = make_plan(self.suite, Settings(), definitions).narrowed(evals)
        stored = {"experiments": list(evals), "evals": [] if whole else sorted(names)}
        return replace(plan, settings=plan.settings.model_copy(update=stored))
