"""Decides a gate: passed if the whole 95% interval is within its bound, failed if it is all beyond."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from math import copysign
from typing import Literal

from niceeval.model import AttemptResult
from niceeval.model.text import count
from niceeval.results.comparison import Change, GateResult
from niceeval.results.estimators import mean
from niceeval.results.gate_figures import Figure, find_figure
from niceeval.results.gates import Gate
from niceeval.results.measures import known
from niceeval.results.pairing import Pairing, by_eval, change_of, is_judged

MIN_EVALS = 3
"""Two evals change alike too often by chance, and then their interval has no width."""

_ROUNDING = 1e-9

_Outcome = Literal["passed", "failed", "undecided"]
_Means = list[tuple[float, float]]


def check_gate(gate: Gate, evals: Pairing) -> GateResult:
    """Decides a gate. Where B lacks a value, the gate passes only if it would with the worst one possible."""
    figure = find_figure(gate.name, [*evals.results_a, *evals.results_b])
    seen = evals.means(figure.value)
    decide = partial(_decide, gate, evals)
    change, outcome = change_of(seen, evals.interval), decide(seen)
    values = _Values(figure, evals)
    worst, best = (values.filled(low=low) for low in (gate.at_least, not gate.at_least))

    def result(outcome: _Outcome, reason: str) -> GateResult:
        return GateResult(gate=gate.text, outcome=outcome, reason=reason, change=change)

    figures = _describe(gate, figure, change) if change else "no eval has it on both sides"
    if outcome == "failed":
        return result(outcome, figures)
    if values.missing and best and decide(best) == "failed":
        return result(
            "failed", f"it is unknown in {count(values.missing, 'attempt')}, and fails even at best"
        )
    if figure.spend and (unknown := values.missing + values.missing_in_a):
        return result("undecided", f"it is unknown, or only a lower bound, in {count(unknown, 'attempt')}")
    if len(seen) < MIN_EVALS:
        return result(
            "undecided", f"a gate needs {MIN_EVALS} evals with the figure on both sides, and has {len(seen)}"
        )
    if outcome == "undecided":
        return result(outcome, f"{figures}, which spans the bound. Add evals or repeats, or widen the gate")
    if worst is None or decide(worst) != "passed":
        return result("undecided", f"{figures}, but B's attempts that errored or lack it could fail the gate")
    return result("passed", figures)


class _Values:
    """For each eval that has a figure in A: its mean there, and all of B's attempts, errored ones too."""

    def __init__(self, figure: Figure, evals: Pairing) -> None:
        self._figure = figure
        in_a = by_eval(filter(is_judged, evals.results_a))
        in_b = by_eval(each for each in evals.results_b if each.outcome != "skipped")
        unstarted = Counter(key for key, _ in evals.b.experiment.unstarted_attempts)
        self._evals: list[tuple[float, list[AttemptResult | None]]] = []
        self.missing, self.missing_in_a = evals.b.experiment.lost if figure.spend else 0, 0
        for key in evals.averaged:
            before = known(map(figure.value, in_a.get(key, ())))
            after: list[AttemptResult | None] = [*in_b[key], *[None] * unstarted[key]]
            self.missing_in_a += len(in_a.get(key, ())) - len(before)
            if before or figure.spend:
                self.missing += len(after) - len(known(map(figure.value, in_b[key])))
            if before and not (figure.spend and len(before) < len(in_a[key])):
                self._evals.append((mean(before), after))

    def filled(self, *, low: bool) -> _Means | None:
        """The means, with each unknown value of B at its least or its most. None if one has no such limit."""
        found = []
        for before, attempts in self._evals:
            after = known(self._values(attempts, low))
            if len(after) < len(attempts):
                return None
            found.append((before, mean(after)))
        return found

    def _values(self, attempts: list[AttemptResult | None], low: bool) -> Iterator[float | None]:
        limit = self._figure.least if low else self._figure.most
        for each in attempts:
            value = self._figure.value(each) if each else None
            yield limit(each) if value is None else value


def _decide(gate: Gate, evals: Pairing, means: _Means) -> _Outcome:
    """A relative bound is applied to each eval's own value in A, which is Fieller's test of a ratio."""
    if len(means) < MIN_EVALS:
        return "undecided"
    share = gate.bound * copysign(1, mean([before for before, _ in means]))
    beyond = [after - before - (share * before if gate.relative else gate.bound) for before, after in means]
    interval = evals.interval([-each for each in beyond] if gate.at_least else beyond)
    assert interval is not None
    slack = _ROUNDING * mean([abs(before) + abs(after) for before, after in means])
    return "failed" if interval.low > slack else "passed" if interval.high <= slack else "undecided"


def _describe(gate: Gate, figure: Figure, change: Change) -> str:
    def plain(value: float) -> str:
        digits = f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{round(value, 12) + 0:.3g}"
        return f"${digits}" if figure.unit == "$" else digits + figure.unit

    def signed(value: float) -> str:
        if gate.relative and change.a:
            return f"{round(value / abs(change.a), 9) + 0:+.1%}"
        return ("-" if round(value, 12) < 0 else "+") + plain(abs(value))

    spread = (
        f" (95% CI {signed(change.interval.low)} to {signed(change.interval.high)})"
        if change.interval
        else ""
    )
    return f"{plain(change.a)} → {plain(change.b)}, {signed(change.difference)}{spread}"
