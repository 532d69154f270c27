"""`niceeval list`"""

from __future__ import annotations

from typing import Annotated

import typer
from pydantic_core import to_json

from niceeval.model import Settings
from niceeval.model.text import count
from niceeval.project import Suite
from niceeval.results.redact import redact
from niceeval.runner.plan import known_secrets, make_plan
from niceeval.terminal.figures import one_line
from niceeval.terminal.lines import Line
from niceeval.terminal.printer import Terminal


def command(json: Annotated[bool, typer.Option("--json", help="Print them as JSON.")] = False) -> None:
    """List the suite's experiments and evals. No adapter is started."""
    suite = Suite()
    plan = make_plan(suite, Settings())
    secrets = known_secrets(suite, plan.experiments)
    experiments = [redact(each.info, secrets) for each in plan.experiments]
    evals = [redact(item.info(), secrets) for item in suite.evals.values()]
    if json:
        print(to_json({"experiments": experiments, "evals": evals}, indent=2, ensure_ascii=True).decode())
        return
    lines = [Line("Experiments", "bold")]
    for each in experiments:
        runs = f" × {each.runs}" if each.runs > 1 else ""
        lines.append(_entry(each.id, count(len(each.evals), "eval") + runs, each.model, each.description))
    lines += [Line(), Line("Evals", "bold")]
    lines += [_entry(each.id, " ".join(f"#{tag}" for tag in each.tags), each.description) for each in evals]
    Terminal().lines(lines)


def _entry(name: str, *facts: str | None) -> Line:
    aside = "  ".join(fact.partition("\n")[0] for fact in facts if fact)
    return Line(f"  {one_line(name)}", "", one_line(aside))
