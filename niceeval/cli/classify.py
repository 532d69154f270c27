"""`niceeval classify`"""

from __future__ import annotations

import json as json_module
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from niceeval.classify import Miss, classify
from niceeval.model import Spend, UsageError
from niceeval.model.text import printable
from niceeval.results import classification, open_results
from niceeval.results.cost import PriceList
from niceeval.terminal.figures import dollars, one_line, tokens

if TYPE_CHECKING:
    from niceeval.project import Config

UNCLASSIFIED = "unclassified"
CATEGORIES = (*classification.CATEGORIES, UNCLASSIFIED)


def command(
    run: Annotated[str, typer.Argument(metavar="[RUN]", help="A run's id, or its start or end.")] = "latest",
    again: Annotated[bool, typer.Option("--again", help="Ignore the stored labels.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the labels as JSON.")] = False,
) -> None:
    """Sort a run's failed and errored attempts into model, infra and timeout.

    Rules come first. The config's judge looks into the rest, which costs tokens, and its labels are stored.
    Exits 3 if the judge gave no verdict, or if a label could not be stored.
    """
    stored, config = open_results().run(run), cache(_config)
    misses = classify(stored, lambda: config().judge, again=again)
    entries = [entry for miss in misses for entry in miss.usage]
    spend = Spend.of(entries, PriceList(config().pricing).cost) if entries else None
    if json:
        print(json_module.dumps(_document(stored.id, misses, spend), indent=2))
    else:
        print("\n".join(_lines(stored.id, misses, spend)))
    troubles = dict.fromkeys(miss.trouble for miss in misses if miss.trouble)
    for text in (*(f"Run {stored.id}: {notice}" for notice in stored.notices), *troubles):
        typer.echo(printable(text), err=True)
    raise typer.Exit(3 if troubles else 0)


def _config() -> Config:
    """Loads the suite's config, or an empty one if the results were copied away from their suite."""
    from niceeval.project import Config, Suite
    from niceeval.project.discovery import find_root

    try:
        find_root(Path.cwd())
    except UsageError:
        return Config()
    return Suite().config


def _category(miss: Miss) -> str:
    return miss.label.category if miss.label else UNCLASSIFIED


def _lines(run_id: str, misses: list[Miss], spend: Spend | None) -> Iterator[str]:
    for category in CATEGORIES:
        if members := [miss for miss in misses if _category(miss) == category]:
            yield category
            for miss in members:
                experiment, eval_id, number = miss.attempt.key
                label = miss.label
                origin = label and ("by rule" if label.by == "rule" else f"model-labelled by {label.model}")
                yield one_line(f"  {experiment}/{eval_id}/a{number}" + (f"  ({origin})" if origin else ""))
                yield one_line(f"    {label.reason if label else miss.why_not}")
            yield ""
    counts = Counter(map(_category, misses))
    totals = ", ".join(f"{counts[name]:,} {name}" for name in CATEGORIES if counts[name])
    yield f"Run {one_line(run_id)}: {totals or 'no attempt failed or errored'}."
    if spend:
        used = tokens(spend.usage.total_tokens if spend.usage else None)
        partial = "" if spend.cost_complete or spend.cost is None else ", or more"
        yield f"The judge took tokens {used}, cost {dollars(spend.cost)}{partial}."


def _document(run_id: str, misses: list[Miss], spend: Spend | None) -> dict[str, Any]:
    counts = Counter(map(_category, misses))
    return {
        "format": "niceeval.classification",
        "formatVersion": 1,
        "runId": run_id,
        "counts": {name: counts[name] for name in CATEGORIES},
        "judgeUsage": spend.usage.model_dump() if spend and spend.usage else None,
        "judgeCostUSD": spend.cost if spend and spend.cost_complete else None,
        "misses": [
            miss.attempt.model_dump(include={"experiment", "id", "attempt", "outcome"})
            | (
                miss.label.model_dump()
                if miss.label
                else {"category": None, "by": None, "model": None, "reason": miss.why_not}
            )
            for miss in misses
        ],
    }
