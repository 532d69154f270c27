"""`niceeval exp`"""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from niceeval.cli import running
from niceeval.library.options import check_options
from niceeval.library.runs import run_experiments
from niceeval.model import UsageError
from niceeval.model.text import parse_json
from niceeval.project.discovery import find_root


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be above 0.")
    return value


def command(
    experiments: Annotated[
        str,
        typer.Argument(
            help="Ids, folders or globs, with commas between them. All by default, or if this names evals.",
            show_default=False,
        ),
    ] = "",
    evals: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EVALS]...", help="Run only these evals: starts of ids, globs or files."),
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(help="Run only evals with this tag. May be repeated.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run one share of the evals, for `niceeval merge`.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Run a sample of this many evals.")] = None,
    seed: Annotated[
        int | None, typer.Option(help="Choose another sample for --limit or --until-decided.")
    ] = None,
    until_decided: Annotated[
        bool,
        typer.Option(
            "--until-decided", help="Run A,B in pairs, and stop once B is proven worse, better or alike."
        ),
    ] = False,
    margin: Annotated[
        float | None,
        typer.Option(help="Stop once B is proven this close to A: 0.05, or 5 points, by default."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(
            metavar="BASELINE", help="As --until-decided, with a stored run or a summary file as A."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this model in each experiment.")
    ] = None,
    flag: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Set a flag, as JSON or text. May be repeated."),
    ] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="Attempts at each eval.")] = None,
    max_concurrency: Annotated[int | None, typer.Option(min=1, help="Attempts in flight at once.")] = None,
    timeout: Annotated[float | None, typer.Option(callback=_positive, help="Seconds for an attempt.")] = None,
    budget: Annotated[float | None, typer.Option(callback=_positive, help="Dollars for the run.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a missed soft threshold.")] = False,
    early_exit: Annotated[bool | None, typer.Option(help="Let one pass settle an eval.")] = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Use the adapter that runs there. Repeat it for replicas."),
    ] = None,
    dry: Annotated[bool, typer.Option("--dry", help="Say what would run and why, and run nothing.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Rerun what each saved file affects.")] = False,
    watch_path: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH", exists=True, help="Also watch this source of the agent. May be repeated."
        ),
    ] = None,
    pdb: Annotated[bool, typer.Option("--pdb", help="Open the debugger at an attempt's first miss.")] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Print conversations and adapters' output as they happen.")
    ] = False,
    quiet: running.QuietOption = False,
    json: running.JsonOption = None,
    junit: running.JUnitOption = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the newest unfinished run, or one named after it.")
    ] = False,
    resume_run: Annotated[str | None, typer.Option(hidden=True)] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Run only evals that last failed.")] = False,
    cached: Annotated[bool, typer.Option("--cached", help="Reuse results that nothing has changed.")] = False,
    keep_sandbox: Annotated[
        bool, typer.Option("--keep-sandbox", help="Keep the sandbox of an attempt that does not pass.")
    ] = False,
    executor: Annotated[Literal["local", "ray"], typer.Option(help="Where attempts run.")] = "local",
) -> None:
    """Run experiments.

    Exits 0 if each reached its pass rate, 1 if not, 2 if nothing ran, and 3 if there is no full verdict.
    With --until-decided or --against, 1 means that B is worse, as for `compare`.
    """
    given = dict(locals())
    for name in ("resume_run", "flag", "watch", "watch_path"):
        del given[name]
    given["flags"] = dict(map(_parse_flag, flag or ()))
    words = [experiments, *(evals or ())]
    if resume and resume_run is None and (resume_run := _run_among(words)):
        words.remove(resume_run)
    chosen = {"experiments": words[0] or None, "evals": words[1:]} if words else {"experiments": None}
    options = check_options(**given | chosen | {"resume": resume if resume_run is None else resume_run})
    if watch or watch_path:
        from niceeval.library import watching

        running.exit_with(lambda interrupts: watching.watch(options, watch_path or (), interrupts))
    running.run_and_exit(lambda suite, interrupts: run_experiments(suite, options, interrupts))


def _parse_flag(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise UsageError(f"--flag takes KEY=VALUE, as in --flag top_k=5, and not {text!r}.")
    try:
        # As text, Python's False would be true.
        return name, parse_json({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        if value.startswith(("{", "[")) and value.endswith(("}", "]")):
            raise UsageError(
                f"--flag {name}: the value looks like JSON, and is not. Put its texts in double quotes, "
                "or the whole of it, if it is a text."
            ) from None
        return name, value


def _run_among(words: list[str]) -> str | None:
    """The word that names a run. `--resume` is a bare flag too, so an experiment or an eval may follow it."""
    root = find_root(Path.cwd())
    for place, word in enumerate(words):
        head = word.split(",")[0].strip().partition("/")[0]
        homes = [f"experiments/{head}", f"experiments/{head}.py"]
        homes += [f"evals/{head}", f"evals/{head}_eval.py"] if place else []
        if word and (head in ("", ".", "..") or not any(os.path.exists(root / home) for home in homes)):
            return word
    return None
