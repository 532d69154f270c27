"""What a run's launched adapters printed."""

from __future__ import annotations

from os.path import isfile
from pathlib import Path
from typing import Any

from niceeval.results import ResultsError, layout
from niceeval.view.files import confined, explain

MAX_SHOWN_BYTES = 256 << 10


def adapters_document(run: Path) -> dict[str, Any]:
    try:
        folder = confined(run / layout.ADAPTER_LOGS_DIR, run.parent)
    except ResultsError as error:
        return {"logs": [(layout.ADAPTER_LOGS_DIR, explain(error, run.parent))]}
    return {
        "logs": [(file.name, _tail(file, run.parent)) for file in sorted(folder.glob("*")) if isfile(file)]
    }


def _tail(file: Path, results: Path) -> str:
    try:
        with confined(file, results).open("rb") as stream:
            skipped = stream.seek(max(0, file.stat().st_size - MAX_SHOWN_BYTES))
            return ("…" if skipped else "") + stream.read().decode(errors="replace")
    except ResultsError as error:
        return explain(error, results)
    except OSError as error:
        return f"It cannot be read: {error.strerror}."
