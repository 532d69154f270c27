"""Reads the tries of an attempt, each with its own result, evidence and artifacts."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import unquote

from niceeval.model import AttemptResult, Span
from niceeval.results import Run, layout
from niceeval.results.files import FolderReader, relative_message
from niceeval.results.measures import was_timed
from niceeval.view import documents
from niceeval.view.conversation import as_text, conversation


def attempt_name(result: AttemptResult) -> str:
    """Returns an attempt's name within its run, `EXPERIMENT/EVAL/aN`."""
    return f"{result.experiment}/{result.id}/a{result.attempt}"


def last_try(run: Run, result: AttemptResult, reader: FolderReader) -> documents.Try:
    """Returns the attempt's result with the evidence of its last try."""
    return _try(run, result, reader, "")


def earlier_tries(run: Run, result: AttemptResult) -> list[documents.Try]:
    """Returns the tries that were given up, each with what it alone spent."""
    tries: list[documents.Try] = []
    for number, reason in enumerate(result.retried, 1):
        reader = FolderReader(run.folder.parent, damage=[])
        folder = run.folder_of(result) / f"try{number}"
        stored = (
            reader.read(folder / name, AttemptResult.model_validate)
            for name in (layout.OWN_TRY_FILE, layout.TRY_FILE)
        )
        own = next(filter(None, stored), None)
        identity = result.model_dump(
            include={"id", "experiment", "attempt", "artifacts_dir", "model"}, by_alias=False
        )
        if own is None:
            shown = AttemptResult(**identity, outcome="errored", error=reason)
        elif own.retried:  # Its spend includes that of the tries before it.
            kept = own.model_dump(
                include={"error", "error_kind", "stack", "assertions", "duration_ms"}, by_alias=False
            )
            shown = AttemptResult(**identity, **kept, outcome=own.outcome)
        else:
            shown = own.model_copy(update=identity)
        found = _try(run, shown, reader, folder.name)
        tries.append(found if own else {**found, "timed": False})
    return tries


def artifact_files(run: Run, result: AttemptResult) -> dict[str, Path]:
    """Returns the artifacts of all the attempt's tries, by the names of their documents within the run."""
    parts = ["", *(f"try{number}" for number in range(1, len(result.retried) + 1))]
    return {name: file for part in parts for name, file in _artifacts(run, result, part).items()}


def _artifacts(run: Run, result: AttemptResult, part: str) -> dict[str, Path]:
    folder, reader = run.folder_of(result) / part / layout.ARTIFACTS_DIR, FolderReader(run.folder)
    files = sorted(folder.glob("*")) if os.path.isdir(folder) else []
    prefix = f"{part}:" if part else ""  # A stored name has no colon.
    return {
        f"{prefix}{file.name}/{attempt_name(result)}": file
        for file in files
        if os.path.isfile(file) and reader.holds(file)
    }


def _try(run: Run, result: AttemptResult, reader: FolderReader, part: str) -> documents.Try:
    """A damaged file costs only its own part of the page, and leaves a notice."""
    evidence = reader.evidence(run.folder_of(result) / part)
    return {
        "result": result,
        "timed": was_timed(result),
        "tokens": result.usage.total_tokens if result.usage else None,
        "decisive": _decisive(result, run.info.settings.strict),
        "notices": [relative_message(error, reader.root) for error in reader.damage or ()],
        "conversation": conversation(evidence),
        "judges": evidence.judge_calls,
        "diff": evidence.diff,
        "trace": [_span(span) for span in evidence.trace],
        "logs": evidence.logs,
        "artifacts": [
            {"name": unquote(file.name), "document": name, "bytes": file.stat().st_size}
            for name, file in _artifacts(run, result, part).items()
        ],
        "behaviour": as_text(evidence.o11y),
        "manifest": as_text(evidence.manifest),
    }


def _decisive(result: AttemptResult, strict: bool) -> list[int]:
    """The assertions that fail the try or lack evidence, and those that cost it its `min_score`."""
    causes = {
        at: each
        for at, each in enumerate(result.assertions)
        if each.fails_attempt(strict) or (each.outcome == "unavailable" and not each.optional)
    }
    if any(each.name.startswith("min_score(") for each in causes.values()):
        causes |= {at: each for at, each in enumerate(result.assertions) if each.points and each.score != 1}
    return [*causes]


def _span(span: Span) -> documents.Span:
    attributes = [(key, as_text(value)) for key, value in span.attributes.items()]
    return documents.Span(**dict(span) | {"attributes": attributes})
