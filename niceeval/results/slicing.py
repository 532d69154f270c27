"""Pass rates for each value of a case's field or of a tag.

Among many small slices, some look extreme by chance. So a slice is flagged only by an exact test whose 5% is
shared among all the slices (Bonferroni's correction).
"""

from __future__ import annotations

import copy
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from math import ceil, exp, floor, fsum, log
from typing import Any, Literal

from niceeval.model import Record, UsageError
from niceeval.model.base import hint
from niceeval.model.text import shorten
from niceeval.results.compare import compare
from niceeval.results.comparison import Change
from niceeval.results.estimators import Interval, log_choose, mean, rate_interval
from niceeval.results.pairing import Side
from niceeval.results.reader import Run
from niceeval.results.statistics import tallies

MAX_SLICES = 200
NO_VALUE = "(none)"
_ALPHA = 0.05


class Slice(Record):
    """The evals of one experiment that share a value of a field."""

    experiment: str
    value: str
    evals: int
    """Those with an attempt that was not skipped."""
    errored: int
    """The attempts that errored. They have not passed, as in the experiment's own pass rate."""
    pass_rate: float
    interval: Interval
    """The 95% interval of this slice taken alone."""
    stands_out: Literal["lower", "higher"] | None = None
    """How it differs from the other evals, if it does by more than chance explains among all the slices."""


class SliceChange(Record):
    """How the evals that share a value of a field did in B against A."""

    value: str
    pass_rate: Change | None
    """None if no eval of the slice was passed or failed on both sides."""
    regressed: int
    improved: int
    stands_out: Literal["worse", "better"] | None = None
    """How it changed, if it did by more than chance explains among all the slices."""


def slices(run: Run, by: str) -> list[Slice]:
    """Each experiment's pass rate for each value of a field.

    Args:
        run: A stored run.
        by: A field of the cases, with dots for a nested one; `tag`; one tag's name; or the part of tags
            before a `:` or `=`. An eval whose value is a list counts under each item.

    Raises:
        UsageError: No eval has the field, or it has more than 200 values.
    """
    groups = _group([run], by, {name for experiment in run.info.plan for name in experiment.evals})
    found, tests = [], len(groups) * len(run.info.plan)
    for experiment in run.summary.experiments:
        counts = tallies(result for result in run.attempts if result.experiment == experiment.id)
        shares = {name: tally.share(experiment.early_exit) for name, tally in counts.items()}
        # An error says nothing of the agent, so the test leaves it out.
        judged = {
            name: float(tally.passed > 0)
            if experiment.early_exit
            else tally.passed / (tally.passed + tally.failed)
            for name, tally in counts.items()
            if tally.passed or tally.failed
        }
        for value, names in groups.items():
            if own := [shares[name] for name in names if name in shares]:
                inside = [judged[name] for name in names if name in judged]
                found.append(
                    Slice(
                        experiment=experiment.id,
                        value=value,
                        evals=len(own),
                        errored=sum(counts[name].errored for name in names if name in counts),
                        pass_rate=mean(own),
                        interval=rate_interval(own),
                        stands_out=_against_the_rest(inside, judged.values(), tests),
                    )
                )
    return found


def compare_slices(a: Side, b: Side, by: str) -> list[SliceChange]:
    """Compares B with A for each value of a field. `by` is as for `slices`, and B's cases come first.

    Raises:
        UsageError: As for `slices`, or if neither side is a stored run, since a summary file has no cases.
    """
    runs = [side.run for side in (a, b) if side.run]
    if not runs:
        raise UsageError(
            "--by needs the cases, which a summary file does not hold. Name a stored run as a side."
        )
    groups = _group(runs, by, {result.id for result in (*a.results, *b.results)})
    found = []
    for value, names in groups.items():
        part = compare(_narrowed(a, names), _narrowed(b, names))
        worse, better = len(part.regressed), len(part.improved)
        change = SliceChange(value=value, pass_rate=part.pass_rate, regressed=worse, improved=better)
        # The sign test: if nothing changed, an eval is as likely to regress as to improve.
        chance = _sign_test(worse, better)
        if (
            part.pass_rate
            and chance < _ALPHA / 2 / len(groups)
            and (worse > better) == (part.pass_rate.difference < 0)
        ):
            change.stands_out = "worse" if worse > better else "better"
        found.append(change)
    return found


def _narrowed(side: Side, names: Collection[str]) -> Side:
    part = copy.copy(side)
    part.results = [result for result in side.results if result.id in names]
    return part


def _sign_test(one: int, other: int) -> float:
    """The chance of a split at least this uneven, in this direction, from tosses of a fair coin."""
    tosses = one + other
    return fsum(exp(log_choose(tosses, n) - tosses * log(2)) for n in range(min(one, other) + 1))


def _against_the_rest(
    inside: list[float], every: Collection[float], tests: int
) -> Literal["lower", "higher"] | None:
    """Fisher's exact test. Shares of passes are rounded toward no difference."""
    size, total, passes, own = len(inside), len(every), round(fsum(every)), fsum(inside)
    possible = range(max(0, size - (total - passes)), min(size, passes) + 1)
    chances = {
        n: exp(log_choose(passes, n) + log_choose(total - passes, size - n) - log_choose(total, size))
        for n in possible
    }
    bar = _ALPHA / 2 / tests
    if fsum(chance for n, chance in chances.items() if n <= max(ceil(own), possible[0])) < bar:
        return "lower"
    if fsum(chance for n, chance in chances.items() if n >= min(floor(own), possible[-1])) < bar:
        return "higher"
    return None


def _group(runs: list[Run], by: str, names: Collection[str]) -> dict[str, set[str]]:
    """Eval ids by value, in the values' natural order. A later run's cases and tags win."""
    cases = {name: case for run in runs for name, case in run.cases.items() if name in names}
    tags = {item.id: item.tags for run in runs for item in run.info.evals if item.id in names}
    values = {name: _field_values(case, by) for name, case in cases.items()}
    if not any(values.values()):
        values = {name: _tag_values(own, by) for name, own in tags.items()}
        if not any(values.values()):
            raise UsageError(
                f"No case has a field {by!r}, and no eval has such a tag. {_advice(by, cases, tags)}"
            )
    groups: dict[str, set[str]] = defaultdict(set)
    for name in names:
        for value in values.get(name) or [NO_VALUE]:
            groups[value].add(name)
    if len(groups) > MAX_SLICES:
        raise UsageError(
            f"{by} has {len(groups):,} values, and --by takes {MAX_SLICES}. Choose a coarser field."
        )
    return dict(sorted(groups.items(), key=lambda item: (item[0] == NO_VALUE, _natural(item[0]))))


def _field_values(case: Any, path: str) -> list[str]:
    if not isinstance(case, dict):
        return []
    # A header's letter case does not matter, as in `load_cases`.
    names = {name.casefold(): name for name in case} | {name: name for name in case}
    if (name := names.get(path, names.get(path.casefold()))) is not None:
        items = case[name] if isinstance(case[name], list) else [case[name]]
        return [text for item in items if item is not None and (text := _text(item))]
    head, dot, rest = path.partition(".")
    return _field_values(case[names[head]], rest) if dot and head in names else []


def _text(value: object) -> str:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return whole.strip() if isinstance(whole, str) else json.dumps(whole, ensure_ascii=False, sort_keys=True)


def _tag_values(tags: list[str], by: str) -> list[str]:
    if by in ("tag", "tags"):
        return tags
    valued = [tag[len(by) + 1 :] for tag in tags if tag.startswith((f"{by}:", f"{by}="))]
    return valued or (["yes"] if by in tags else [])


def _advice(by: str, cases: Mapping[str, Any], tags: Mapping[str, Iterable[str]]) -> str:
    fields = {shorten(name, 60): None for case in cases.values() if isinstance(case, dict) for name in case}
    known = [*fields, *(["tag"] if any(tags.values()) else [])]
    return hint(by, known) if cases else "The run stored no cases. " + hint(by, known)


def _natural(text: str) -> list[tuple[int, str]]:
    """A key that puts 9 before 10."""
    return [
        (len(part), part) if part.isdecimal() else (0, part.casefold()) for part in re.split(r"(\d+)", text)
    ]
