"""The hooks that make a pytest session one run."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from niceeval.library.reporting import Finished
from niceeval.model import UsageError
from niceeval.model.text import printable
from niceeval.project.discovery import find_root
from niceeval.pytest_plugin import fixtures, marked, outcomes
from niceeval.pytest_plugin.afterwards import Findings
from niceeval.pytest_plugin.evals import EvalFile, EvalItem, path_in_evals
from niceeval.pytest_plugin.on_demand import OnDemandRun
from niceeval.pytest_plugin.suite import SessionSuite
from niceeval.runner.plan import Job, Plan

_NO_XDIST = (
    "niceeval does not run under pytest-xdist, where each worker would start its own adapters and its own "
    "run. Its attempts run concurrently already. Give -n 0, or leave its tests out with -m 'not niceeval'."
)
_FUNCTION = pytest.StashKey[Any]()


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (UsageError, OSError) as error:
        raise pytest.UsageError(printable(f"niceeval: {error}")) from None


class Plugin:
    """Collects evals and marked tests, and runs those that pytest chooses."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._wants_evals: bool = config.getoption("niceeval")
        self._in_worker = hasattr(config, "workerinput")
        self._suite: SessionSuite | None = None
        self._unusable = ""
        self._found_any = False
        self._plan: Plan | None = None
        self._evals: list[EvalItem] = []
        self._started: OnDemandRun | None = None
        self._finished: Finished | None = None
        self._findings = Findings()
        self._call: marked.Call
        if self._wants_evals and config.getoption("dist", "no") != "no":
            raise pytest.UsageError(_NO_XDIST)
        if self._wants_evals and config.args_source == config.ArgsSource.TESTPATHS:
            with suppress(UsageError):
                if (folder := find_root(config.invocation_params.dir) / "evals").is_dir():
                    config.args.append(str(folder))

    def parametrize(self, metafunc: pytest.Metafunc, mark: pytest.Mark) -> None:
        """Makes a marked test one test for each attempt in each experiment."""
        self._found_any = True
        if self._in_worker:
            return
        try:
            slots = marked.slots_for(metafunc, mark, self._open(metafunc.definition.path))
        except UsageError as error:
            pytest.fail(printable(f"{metafunc.definition.name}: {error}"), pytrace=False)
        metafunc.parametrize("t", slots, indirect=True, ids=[slot.label for slot in slots])

    def context_for(self, item: pytest.Item) -> marked.LaterContext:
        """The value of the fixture `t`."""
        if not marked.slot_of(item):
            late = "Put the mark niceeval on the test's function, class or module, where collection finds it."
            pytest.fail(_NO_XDIST if self._in_worker else late, pytrace=False)
        return marked.LaterContext()

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        # pytest would pass over evals in a folder with a name such as `build`.
        passed_over = any(map(collection_path.match, self._config.getini("norecursedirs")))
        return False if self._wants_evals and passed_over and path_in_evals(collection_path) else None

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Generator[None, Any, Any]:
        usual = yield
        if not (self._wants_evals and file_path.name.endswith("_eval.py")):
            return usual
        if not (file := path_in_evals(file_path)):
            return usual
        self._found_any = True
        try:
            suite = self._open(file_path) if not self._unusable else None
            node = suite and EvalFile.from_parent(
                parent, path=file_path, suite=suite, file=file, run=self._run_eval
            )
        except UsageError as error:
            # Said once, when collection ends, and not for each file.
            self._unusable, node = str(error), None
        return [node] if node else []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if (slot := marked.slot_of(item)) and self._suite and isinstance(item, pytest.Function):
            marked.add_eval(item, slot, self._suite, lambda: self._call)
        # Attempts have time limits of their own, and a signal from pytest-timeout would land in any of them.
        if (slot or isinstance(item, EvalItem)) and self._config.pluginmanager.has_plugin("timeout"):
            item.add_marker(pytest.mark.timeout(0), append=False)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        with _as_usage_error():
            if self._unusable:
                raise UsageError(self._unusable)
            if not self._found_any and not session.testsfailed and not self._in_worker:
                raise UsageError(
                    "pytest found no eval and no marked test. Give --niceeval, and the folder of a suite."
                )
            # Attempts are in flight from the first eval to the last, so no other test may come between.
            session.items.sort(key=lambda item: isinstance(item, EvalItem))
            self._evals = [item for item in session.items if isinstance(item, EvalItem)]
            chosen = [key for item in session.items if (key := _key_of(item))]
            if self._suite and chosen:
                self._plan = self._suite.plan(chosen)
            else:
                self._close_suite()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, Any]:
        with pytest.MonkeyPatch.context() as patch:
            if marked.slot_of(request.node) and fixtures.is_async(fixturedef.func):
                patch.setattr(
                    fixturedef, "func", fixtures.synchronous(fixturedef.func, request.instance, self._run)
                )
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        # pytest-asyncio is about to swap the function for one that runs on a loop of its own.
        if marked.slot_of(item) and isinstance(item, pytest.Function):
            item.stash[_FUNCTION] = item.obj

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        item = pyfuncitem
        if not (slot := marked.slot_of(item)):
            return None
        if not isinstance(later := item.funcargs["t"], marked.LaterContext):
            pytest.fail("A fixture of your own hides niceeval's `t`. Rename it.", pytrace=False)
        function = item.stash[_FUNCTION]
        self._call = marked.Call(function, marked.arguments_of(item, function), later)
        jobs = [self._jobs[slot.experiment, marked.eval_id(item, slot)][slot.attempt - 1]]
        self._run.start([jobs])
        results = self._run.results(jobs)
        if self._call.xfailed:
            raise self._call.xfailed
        outcomes.raise_outcome(item, jobs, results, self._run.writer.info)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        outcomes.amend(item, call, report)
        if (slot := marked.slot_of(item)) and (key := _key_of(item)):
            self._findings.note((*key, slot.attempt), call, report)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._started:
            self._findings.store(self._started.writer)
            self._finished = self._started.finish()
            if self._finished.summary.problems and not session.exitstatus:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        self._close_suite()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._finished:
            summary = self._finished.summary
            terminalreporter.section("niceeval")
            for text in (*summary.problems, *(f"Warning: {each}" for each in summary.warnings)):
                terminalreporter.line(printable(text))
            terminalreporter.line(
                printable(f"The run is in {self._finished.folder}. `niceeval show` prints it.")
            )

    def _open(self, file: Path) -> SessionSuite:
        if self._suite is None:
            root = find_root(file.parent)
            self._suite = SessionSuite(root, self._config.getoption("niceeval_experiment"))
        self._suite.check_holds(file.parent)
        return self._suite

    def _close_suite(self) -> None:
        if self._suite:
            self._suite.close()
        self._suite = None

    @property
    def _run(self) -> OnDemandRun:
        """The session's run, which begins with the first test that needs it."""
        if self._started is None:
            assert self._plan
            try:
                self._started = OnDemandRun(self._plan)
            except (UsageError, OSError) as error:
                pytest.exit(printable(f"niceeval: {error}"), pytest.ExitCode.USAGE_ERROR)
        return self._started

    @cached_property
    def _jobs(self) -> dict[tuple[str, str], list[Job]]:
        assert self._plan
        return {
            (experiment.info.id, item.id): [Job(experiment, item, n + 1) for n in range(experiment.info.runs)]
            for experiment in self._plan.experiments
            for item in experiment.evals
        }

    def _run_eval(self, item: EvalItem) -> None:
        """Waits for one eval. The first starts them all, in pytest's order."""
        waiting, self._evals = self._evals, []
        for jobs in (self._jobs[each.experiment, each.eval.id] for each in waiting):
            self._run.start([jobs] if jobs[0].experiment.info.early_exit else ([job] for job in jobs))
        jobs = self._jobs[item.experiment, item.eval.id]
        outcomes.raise_outcome(item, jobs, self._run.results(jobs), self._run.writer.info)


def _key_of(item: pytest.Item) -> tuple[str, str] | None:
    if isinstance(item, EvalItem):
        return item.experiment, item.eval.id
    if (slot := marked.slot_of(item)) and isinstance(item, pytest.Function):
        return slot.experiment, marked.eval_id(item, slot)
    return None
