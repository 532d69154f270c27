"""The document with what a run's launched adapters printed."""

from __future__ import annotations

from os.path import isfile
from pathlib import Path

from niceeval.results import ResultsError, layout
from niceeval.results.files import FolderReader, relative_message
from niceeval.view.documents import AdapterLogs

MAX_SHOWN_BYTES = 256 << 10


def adapters_document(run: Path) -> AdapterLogs:
    """Reads the end of each adapter log in the folder `run`. An unreadable log's text is the reason."""
    try:
        folder = FolderReader(run.parent).confined(run / layout.ADAPTER_LOGS_DIR)
    except ResultsError as error:
        return {"logs": [(layout.ADAPTER_LOGS_DIR, relative_message(error, run.parent))]}
    return {
        "logs": [(file.name, _tail(file, run.parent)) for file in sorted(folder.glob("*")) if isfile(file)]
    }


def _tail(file: Path, results: Path) -> str:
    try:
        with FolderReader(results).confined(file).open("rb") as stream:
            skipped = stream.seek(max(0, file.stat().st_size - MAX_SHOWN_BYTES))
            return ("…" if skipped else "") + stream.read().decode(errors="replace")
    except ResultsError as error:
        return relative_message(error, results)
    except OSError as error:
        return f"It cannot be read: {error.strerror}."
