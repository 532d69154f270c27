"""The loop of `exp --watch`: load the suite, run what has changed, and wait for a saved file."""

from __future__ import annotations

import asyncio
import os
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from niceeval.library.options import RunOptions
from niceeval.library.reporting import broadcast, report_end, report_files
from niceeval.library.runs import debugger_for, local_executor, new_run
from niceeval.model import AdapterSpec, Endpoint, Identity, Launch, UsageError
from niceeval.model.text import count, shorten
from niceeval.project import Suite
from niceeval.project.adapter_sources import is_code
from niceeval.project.discovery import find_root
from niceeval.project.walking import IGNORE_FILE
from niceeval.reporters.queue import Broadcast
from niceeval.results import Results, Run, Summary
from niceeval.results.layout import RESULTS_DIR
from niceeval.results.secret_names import secrets_in_dotenv
from niceeval.results.secrets import Secrets, secrets_in
from niceeval.results.summary import summarize
from niceeval.runner.cache import Cache
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.journaled import JournaledExecutor
from niceeval.runner.loop import Interrupts, run_work
from niceeval.runner.plan import Plan, check_refusals, known_secrets, make_plan
from niceeval.runner.reuse import only_failures
from niceeval.runner.schedule import Scheduler
from niceeval.runner.selection import spell_out
from niceeval.terminal.console import ConsoleReporter
from niceeval.terminal.figures import one_line
from niceeval.terminal.lines import Line, indented
from niceeval.terminal.printer import Terminal
from niceeval.terminal.standing import standing_lines
from niceeval.watch.adapters import KeptAdapters, ask_identity
from niceeval.watch.basis import Bases
from niceeval.watch.files import Stamps, differing, drop_bytecode, stamp, stamp_folder, stamp_repository
from niceeval.watch.memory import Memory
from niceeval.watch.rerun import Rerun

POLL_SECONDS = 0.05
# Looking for saved files takes at most this share of the time.
_SHARE_OF_TIME = 0.1
MAX_UNPROMPTED = 2
"""How often in a row files that changed during a run may start another, since the run may write them."""
MAX_UNPROMPTED_BY_CODE = 10


def watch(options: RunOptions, paths: Sequence[Path], interrupts: Interrupts) -> int:
    """Watches the current folder's suite and `paths`. Returns the exit code of the verdict at the end."""
    refused = {"--resume": options.resume, "--dry": options.dry, "--shard": options.shard}
    refused["--executor ray"] = options.executor == "ray"
    refused["--against" if options.against else "--until-decided"] = options.until_decided
    if flag := next((flag for flag, given in refused.items() if given), None):
        raise UsageError(f"--watch does not work with {flag}. Leave one of them out.")
    with closing(asyncio.new_event_loop()) as loop:
        return _Watch(options, paths, interrupts, loop).run()


class _Watch:
    """One loop serves all runs, so that adapters and their connections can stay up between them."""

    def __init__(
        self,
        options: RunOptions,
        paths: Sequence[Path],
        interrupts: Interrupts,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._options, self._interrupts, self._loop = options, interrupts, loop
        self._root = find_root(Path.cwd().resolve())
        self._outside = {path.resolve() for path in paths}
        self._memory, self._adapters = Memory(self._root), KeptAdapters()
        self._muted: set[Path] = set()
        """Files that the runs seem to write themselves, and which start no run."""
        self._reports = {Path(os.path.abspath(it)) for it in (options.json_file, options.junit_file) if it}
        self._error = ""
        self._terminal = Terminal()
        self._failures: Plan | None = None
        self._last: Run | None = None
        self._standing: Summary | None = None
        self._stopped = threading.Event()

    def run(self) -> int:
        try:
            self._follow_edits()
        finally:
            self._loop.run_until_complete(self._adapters.renew({}))
        return 130 if self._stopped.is_set() else self._standing.exit_code if self._standing else 2

    def _follow_edits(self) -> None:
        saved: set[Path] = set()
        unprompted = 0
        recent: deque[set[Path]] = deque(maxlen=MAX_UNPROMPTED + 1)
        while not self._stopped.is_set():
            before = self._look()
            drop_bytecode(saved)
            ran = self._refresh(before, saved)
            # Files that are watched only from now on have not changed.
            now = self._look()
            saved = differing(before, now) & (before.keys() | stamp_folder(self._root).keys()) - self._muted
            recent.append(saved)
            by_hand = any(path.name.endswith("_eval.py") for path in saved)
            unprompted = unprompted + 1 if saved and not by_hand else 0
            data = {path for path in saved if not is_code(path.name)}
            if unprompted > (MAX_UNPROMPTED if data else MAX_UNPROMPTED_BY_CODE):
                if ran:
                    # A file that changed only once may have been saved by hand.
                    self._muted |= data.intersection(*recent)
                    self._say_restless(saved)
                saved, unprompted = set(), 0
            if not saved and not self._stopped.is_set():
                with self._interrupts(lambda _: self._stopped.set()):
                    news = self._loop.run_until_complete(self._wait(now))
                if news is None:
                    return
                saved = news

    def _refresh(self, files: Stamps, saved: set[Path]) -> bool:
        """Brings every verdict up to date, and says how things stand. Returns whether anything ran."""
        was_broken = self._standing is None
        try:
            with Suite(self._root) as suite:
                plan = self._plan(suite)
                bases = self._bases(plan, files)
                code = [path for path in files if path.suffix == ".py"]
                if differing({path: files[path] for path in code}, stamp(code)):
                    return False  # It was saved while it loaded, so what loaded is not what was read.
                affected = self._memory.affected(plan, bases)
                if affected.experiments:
                    self._announce(saved)
                    self._run(affected, bases)
                self._update_standing(plan, ran=bool(affected.experiments), force=was_broken)
                return bool(affected.experiments)
        except UsageError as error:
            text = Secrets([*secrets_in(os.environ), *self._dotenv_secrets()]).mask(str(error))
            if self._last is None:
                raise UsageError(text) from None
            # The output may go to a file in the suite, where each repeat would count as a save.
            if not was_broken or text != self._error or any(is_code(path.name) for path in saved):
                self._announce(saved)
                self._terminal.lines(indented(text, 0, "red"))
                self._terminal.lines([Line("No verdict until that is fixed.", "bold yellow", "Watching.")])
            self._standing, self._error = None, text
            return False

    def _dotenv_secrets(self) -> list[str]:
        try:
            return secrets_in_dotenv(self._root / ".env")
        except OSError:
            return []

    def _plan(self, suite: Suite) -> Plan:
        report_files(self._options.json_file, self._options.junit_file)
        settings = spell_out(suite, self._options.settings)
        if self._last:
            strict = self._last.info.settings.strict
            settings = settings.model_copy(update={"watch_rerun": True, "cached": False, "strict": strict})
        plan = make_plan(suite, settings)
        if settings.failed and self._failures:
            plan = plan.narrowed({each.info.id: each.info.evals for each in self._failures.experiments})
        elif settings.failed:
            plan = self._failures = only_failures(plan, Results(self._root / RESULTS_DIR))
        check_refusals(plan)
        return plan

    def _bases(self, plan: Plan, files: Stamps) -> Bases:
        specs = {each.agent for each in plan.experiments}
        endpoints: dict[AdapterSpec, Identity | None] = {
            spec: self._loop.run_until_complete(ask_identity(spec))
            for spec in specs
            if isinstance(spec, Endpoint)
        }
        scripts = (spec.cwd / word for spec in specs if isinstance(spec, Launch) for word in spec.argv[1:])
        self._outside |= {
            script
            for script in (Path(os.path.normpath(each)) for each in scripts)
            if os.path.isfile(script) and not script.is_relative_to(self._root)
        }
        outside = self._stamp_outside() | stamp_repository(self._root)
        return Bases(plan, files, outside, endpoints)

    def _run(self, plan: Plan, bases: Bases) -> None:
        suite, options = plan.suite, self._options
        files = report_files(options.json_file, options.junit_file)
        fingerprints, secrets = Fingerprints(plan), known_secrets(suite, plan.experiments)
        cache = Cache(plan, Results(self._root / RESULTS_DIR), fingerprints) if plan.settings.cached else None
        kept = self._loop.run_until_complete(self._adapters.renew(bases.launched))
        executor = local_executor(plan, secrets, options, kept)
        evals = (item for experiment in plan.experiments for item in experiment.evals)
        # The suite's reporters would upload every save.
        first = self._last is None
        with (
            broadcast(suite, evals, options.quiet) if first else Broadcast(ConsoleReporter(options.quiet), [])
        ) as news:
            writer = new_run(plan, fingerprints, secrets, news)
            writer.watch(fingerprints.files)
            live = Scheduler(plan, JournaledExecutor(executor, writer), writer, fingerprints, cache)
            work = Rerun(plan, bases, self._memory, writer, live)
            debugger = debugger_for(options, writer, news)
            summary = run_work(work, writer, self._root, self._interrupts, debugger, self._loop)
            report_end(summary, writer, news, files)
        self._last = Run(writer.folder)
        self._memory.learn(plan, bases, self._last, summary.results, work.replayed)
        if writer.info.interrupted:
            self._stopped.set()

    def _update_standing(self, plan: Plan, *, ran: bool, force: bool) -> None:
        assert self._last
        evals = [item.info() for item in plan.suite.evals.values()]
        whole = {"plan": [each.info for each in plan.experiments], "evals": evals, "problems": []}
        results = (each.result for each in self._memory.known.values())
        before, self._standing = self._standing, summarize(self._last.info.model_copy(update=whole), results)
        lines = list(standing_lines(self._standing))
        if not self._stopped.is_set() and (ran or force or not before or lines != [*standing_lines(before)]):
            keys = "Enter runs all again. To quit, type q and Enter." if _has_keyboard() else ""
            self._terminal.lines([Line(), *lines, Line("Watching.", "dim", keys)])

    async def _wait(self, known: Stamps) -> set[Path] | None:
        """The files that are saved next, once they are at rest. None if the user leaves."""
        last = known
        while not self._stopped.is_set():
            if (typed := _typed_line()) in ("q", "quit"):
                break
            if typed == "":
                self._memory.forget()
                await self._adapters.renew({})
                return set()
            began, now = time.monotonic(), self._look()
            if now == last and (saved := differing(known, now) - self._muted):
                return saved
            last = now
            await asyncio.sleep(max(POLL_SECONDS, (time.monotonic() - began) / _SHARE_OF_TIME))
        return None

    def _look(self) -> Stamps:
        found = stamp_folder(self._root) | self._stamp_outside() | stamp(self._memory.inputs())
        return {path: it for path, it in found.items() if path not in self._reports}

    def _stamp_outside(self) -> Stamps:
        found = stamp(filter(os.path.isfile, self._outside))
        for folder in filter(os.path.isdir, self._outside):
            found |= {path: it for path, it in stamp_folder(folder).items() if self._root not in path.parents}
        return found

    def _announce(self, saved: set[Path]) -> None:
        if self._last:
            self._terminal.lines(
                [Line(), Line(f"Saved {self._names(saved)}" if saved else "All again", "cyan")]
            )

    def _say_restless(self, saved: set[Path]) -> None:
        muted = f"No more runs start for {self._names(self._muted)}. " if self._muted else ""
        text = (
            f"{count(len(saved), 'file')} changed again during the run, so these results may be out of "
            f"date: {self._names(saved)}. {muted}If the run writes them itself, name them in {IGNORE_FILE}."
        )
        self._terminal.lines(indented(text, 0, "yellow"))

    def _names(self, paths: Iterable[Path]) -> str:
        return one_line(shorten(", ".join(sorted(os.path.relpath(each, self._root) for each in paths)), 200))


def _has_keyboard() -> bool:
    """Whether keys can be read. A background job that read its terminal would be stopped."""
    try:
        return sys.stdin.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    except (OSError, ValueError, AttributeError):
        return False


def _typed_line() -> str | None:
    if not (_has_keyboard() and select.select([0], [], [], 0)[0]):
        return None
    return typed.decode(errors="replace").strip().lower() if (typed := os.read(0, 4096)) else "q"
