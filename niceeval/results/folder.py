"""A suite's results folder, and how people name what is in it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from niceeval.model import AttemptResult
from niceeval.results import layout
from niceeval.results.labels import LabelRow, Labels
from niceeval.results.outline import Outline, read_outline, start_order
from niceeval.results.reader import ResultsError, Run
from niceeval.results.rows import AssertionRow, AttemptRow, MetricRow


def open_results(path: str | os.PathLike[str] = ".") -> Results:
    """Opens the stored runs of a suite.

    Args:
        path: A results folder, or any folder in a suite. With no runs yet, the `Results` are empty.

    Raises:
        ResultsError: `path` is not a folder.
    """
    if not os.path.isdir(path):
        raise ResultsError(f"{path} is not a folder.")
    start = Path(path).resolve()
    if start.name == layout.RESULTS_DIR or any(start.glob(f"*/{layout.RUN_FILE}")):
        return Results(start)
    for folder in (start, *start.parents):
        if (folder / layout.RESULTS_DIR).is_dir() or (folder / "experiments").is_dir():
            return Results(folder / layout.RESULTS_DIR)
    return Results(start / layout.RESULTS_DIR)


class Results:
    """The runs in one results folder, from `open_results`.

    Iterating gives each `Run` that can be opened, newest first.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """The results folder."""
        self.unreadable: dict[str, str] = {}
        """For each run that iteration skipped, by id, why it could not be opened."""

    def run_ids(self) -> list[str]:
        """The ids of all runs, the one that began last first, including any that cannot be opened."""
        folders = filter(_is_run, self.folder.glob("*"))
        return [folder.name for folder in sorted(folders, key=start_order, reverse=True)]

    def __iter__(self) -> Iterator[Run]:
        """The runs that can be opened, newest first."""
        yield from self._open(self.run_ids())

    def attempt_rows(self) -> Iterator[AttemptRow]:
        """A row for each attempt of every run that can be opened."""
        return (row for run in self for row in run.attempt_rows())

    def assertion_rows(self) -> Iterator[AssertionRow]:
        """A row for each assertion of every run that can be opened."""
        return (row for run in self for row in run.assertion_rows())

    def metric_rows(self) -> Iterator[MetricRow]:
        """A row for each metric of every run that can be opened."""
        return (row for run in self for row in run.metric_rows())

    def label_rows(self) -> Iterator[LabelRow]:
        """A row for each labelled verdict of every run that can be opened."""
        return (row for run in self for row in Labels(run).rows())

    def labels(self, run: Run | str = "latest") -> Labels:
        """The labels of a run, or of the run with that name, which can also be added to."""
        return Labels(self.run(run) if isinstance(run, str) else run)

    def run(self, name: str = "latest") -> Run:
        """Opens one run.

        Args:
            name: "latest", a run's id, four or more characters from the start or end of its id, or its path.

        Raises:
            ResultsError: No run matches, several do, or the run cannot be read.
        """
        ids = self.run_ids()
        if name != "latest" and name not in ids and os.path.isfile(Path(name) / layout.RUN_FILE):
            return Run(Path(name).resolve())
        if not ids:
            raise ResultsError(f"There are no results in {self.folder} yet. Run `niceeval exp` to get some.")
        found = ids[:1] if name == "latest" else self._matching(name)
        if len(found) > 1:
            raise ResultsError(f"{name} could be any of {', '.join(found[:5])}. Give more of the id.")
        if not found:
            raise ResultsError(f"No run in {self.folder} is called {name}. The latest is {ids[0]}.")
        return Run(self.folder / found[0])

    def find(self, name: str) -> tuple[Run, list[AttemptResult] | None]:
        """Finds a run or some of its attempts by name, as `niceeval show` does.

        Args:
            name: A run, as for `run`, or `[RUN/][EXPERIMENT/]EVAL[/aN]`. Without `RUN`, the newest run that
                has such attempts is used.

        Returns:
            The run, and the attempts or None if the whole run was named.

        Raises:
            ResultsError: Nothing has that name.
        """
        name = self._without_folder(name)
        head, _, rest = name.partition("/")
        if head == "latest" or self._matching(head) or not self.run_ids():
            run = self.run(head)
            if not rest:
                return run, None
            if found := _attempts_named(run, rest):
                return run, found
            raise ResultsError(f"Run {run.id} has no attempt {rest}. `niceeval show {run.id}` lists them.")
        outlines = ((run_id, read_outline(self.folder / run_id)) for run_id in self.run_ids())
        for run in self._open(run_id for run_id, it in outlines if not it or _may_plan(it, name)):
            if found := _attempts_named(run, name):
                return run, found
        return self.run(name), None

    def _open(self, ids: Iterable[str]) -> Iterator[Run]:
        for run_id in ids:
            try:
                yield Run(self.folder / run_id)
            except ResultsError as error:
                self.unreadable[run_id] = str(error)

    def _matching(self, name: str) -> list[str]:
        ids = self.run_ids()
        if name in ids:
            return [name]
        return [run for run in ids if len(name) >= 4 and (run.startswith(name) or run.endswith(name))]

    def _without_folder(self, name: str) -> str:
        if os.path.exists(name) and self.folder in (path := Path(name).resolve()).parents:
            return path.relative_to(self.folder).as_posix()
        return name.rstrip("/")


def _is_run(folder: Path) -> bool:
    """Whether a folder is a run. One that lost its plan counts, or `latest` would mean the one before."""
    attempts = folder / layout.ATTEMPTS_FILE
    has_attempts = os.path.isfile(attempts) and attempts.stat().st_size > 0
    return has_attempts or os.path.lexists(folder / layout.RUN_FILE)


def _may_plan(outline: Outline, name: str) -> bool:
    """Whether the name can mean an attempt that the run planned. If not, the run need not be opened."""
    # It may be the attempt's folder, in which ids are escaped.
    folder = name
    with suppress(UnicodeError):
        folder = "/".join(unquote(part, errors="surrogatepass") * (part != "%") for part in name.split("/"))
    for plan in outline.plan:
        ids = {name, *(each.removeprefix(f"{plan.id}/") for each in (name, folder))}
        numbered = (re.fullmatch(r"(.*)/a([0-9]{1,9})", each, re.DOTALL) for each in ids)
        ids |= {found[1] for found in numbered if found and int(found[2]) <= plan.runs}
        if not ids.isdisjoint(plan.evals):
            return True
    return False


def _attempts_named(run: Run, name: str) -> list[AttemptResult]:
    def names(attempt: AttemptResult) -> tuple[str, ...]:
        evals = (attempt.id, f"{attempt.experiment}/{attempt.id}")
        return (*evals, *(f"{each}/a{attempt.attempt}" for each in evals), attempt.artifacts_dir)

    return [attempt for attempt in run.attempts if name in names(attempt)]
