"""A run as it goes: live progress on a terminal, and a line for each attempt elsewhere."""

from __future__ import annotations

import threading
import time
from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING

from rich.text import Text

from niceeval.model import AttemptResult, RunInfo
from niceeval.model.text import count
from niceeval.results import Summary
from niceeval.results.kept import figures_of
from niceeval.terminal.figures import dollars, duration, one_line
from niceeval.terminal.lines import COLOURS, Line, headline, indented, name_of, reasons
from niceeval.terminal.printer import Terminal

if TYPE_CHECKING:
    from rich.live import Live

MAX_EXPANDED = 100
# On a terminal, the passes of a larger run would push its misses out of sight.
MAX_LISTED = 200
MAX_RUNNING_SHOWN = 6

Key = tuple[str, str, int]


class ConsoleReporter:
    def __init__(self, quiet: bool = False) -> None:
        """When quiet, it prints only misses and the closing summary."""
        self._terminal = Terminal()
        self._quiet = quiet
        self._live: Live | None = None
        self._info: RunInfo
        self._planned = self._expanded = 0
        self._outcomes: Counter[str] = Counter()
        self._cost: float | None = None
        self._running: dict[Key, float] = {}
        self._errors: dict[tuple[Line, ...], str] = {}
        self._warned: set[str] = set()
        self._began = time.monotonic()

    def on_run_start(self, info: RunInfo, earlier: list[AttemptResult]) -> None:
        self._info = info
        self._planned = sum(len(each.evals) * each.runs for each in info.plan)
        self._outcomes.update(
            each.outcome for each in earlier if each.error_kind != "interrupted" and not each.retry_due
        )
        if self._quiet:
            return
        names = [one_line(each.id) for each in info.plan]
        which = ", ".join(names) if len(names) <= 4 else count(len(names), "experiment")
        aside = f"{self._outcomes.total():,} done before" if earlier else ""
        aside = f"rescoring {info.rescored_from}" if info.rescored_from else aside
        which += f", shard {info.settings.shard}" if info.settings.shard else ""
        most = "at most " * (info.settings.until_decided and not info.rescored_from)
        self._terminal.lines([Line(f"{which}: {most}{count(self._planned, 'attempt')}", "bold", aside)])
        if self._terminal.is_interactive:
            from rich.live import Live

            self._live = Live(console=self._terminal, transient=True, get_renderable=self._progress)
            self._live.start()

    def on_attempt_start(self, key: Key) -> None:
        self._running[key] = time.monotonic()

    def on_attempt_stop(self, key: Key) -> None:
        del self._running[key]

    def on_attempt_complete(self, result: AttemptResult) -> None:
        self._outcomes[result.outcome] += 1
        if result.estimated_cost_usd is not None:
            self._cost = (self._cost or 0) + result.estimated_cost_usd
        missed = result.outcome in ("failed", "errored")
        warnings = [text for text in result.warnings if text not in self._warned]
        self._warned.update(warnings)
        if not (missed or warnings) and (self._quiet or (self._live and self._planned > MAX_LISTED)):
            return
        lines = [headline(result, self._info), *(self._reasons(result) if missed else ())]
        self._terminal.lines(
            [*lines, *(line for text in warnings for line in indented(f"Warning: {text}", style="yellow"))]
        )

    def on_note(self, text: str) -> None:
        if not self._quiet:
            self._terminal.lines(indented(text, 0, "dim"))

    def on_hold(self, held: threading.Event, released: threading.Event) -> None:
        """Leaves the terminal to a debugger. The progress display would erase what is typed, so it ends."""
        if self._live:
            self._live.stop()
            self._live = None
        held.set()
        released.wait()

    def on_run_complete(self, summary: Summary) -> None:
        if self._live:
            self._live.stop()
        self._terminal.summary(summary)
        results = figures_of(summary.results)
        missed = next((each for each in results if each.outcome in ("failed", "errored")), None)
        if summary.exit_code == 130 and not self._info.rescored_from:
            self._terminal.lines([Line("Finish it with: niceeval exp --resume", "dim")])
        elif missed:
            self._terminal.lines([Line(f"See more with: niceeval show {name_of(missed, self._info)}", "dim")])

    def _reasons(self, result: AttemptResult) -> list[Line]:
        if self._expanded == MAX_EXPANDED:
            return []
        lines = tuple(reasons(result, self._info.settings.strict))
        if result.error and len(lines) > 2:
            name = name_of(result, self._info)
            if (first := self._errors.setdefault(lines, name)) != name:
                return [Line(f"  the same error as {first}", "dim")]
        self._expanded += 1
        return list(lines)

    def _progress(self) -> Text:
        now, outcomes, running = time.monotonic(), dict(self._outcomes), dict(self._running)
        text = Text("\n", no_wrap=True, overflow="ellipsis")
        for (experiment, name, _), since in islice(running.items(), MAX_RUNNING_SHOWN):
            shown = f"{experiment}/{name}" if len(self._info.plan) > 1 else name
            text.append(f"… {one_line(shown)}  {duration((now - since) * 1000)}\n", "dim")
        text.append(f"{sum(outcomes.values()):,}/{self._planned:,}", "bold")
        for outcome, n in outcomes.items():
            text.append(f"  {n:,} {outcome}", COLOURS[outcome])
        spent = "" if self._cost is None else f"  {dollars(self._cost)}"
        return text.append(
            f"  {len(running):,} running  {duration((now - self._began) * 1000)}{spent}", "dim"
        )
