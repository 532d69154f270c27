"""A run's eval files, with where each top-level statement begins and ends."""

from __future__ import annotations

import ast

from niceeval.results import ResultsError, Run
from niceeval.results.files import relative_message
from niceeval.view.documents import Source, Sources


def sources_document(run: Run) -> Sources:
    """Returns the run's eval files. If they cannot be read there are none, and `notice` says why."""
    try:
        files = {path: Source(text=text, blocks=_blocks(text)) for path, text in run.sources.items()}
    except ResultsError as error:
        return {"files": {}, "notice": relative_message(error, run.folder.parent)}
    return {"files": files, "notice": None}


def _blocks(text: str) -> list[tuple[int, int]]:
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # A later Python may have run it. The page then shows the whole file.
    return [
        (
            min(node.lineno for node in (each, *getattr(each, "decorator_list", ()))),
            each.end_lineno or each.lineno,
        )
        for each in statements
    ]
