"""Stored runs with evidence, for what no real run would store."""

import json

from niceeval.results import layout
from niceeval.results.redact import redact_attempt
from niceeval.results.secrets import Secrets


def store_evidence(run, result, evidence):
    """Fills an attempt's folder as the runner does, and returns it."""
    folder = run / result.artifacts_dir
    for name, data in redact_attempt(result, evidence, Secrets([]))[1].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def edit_run(run, **fields):
    """Changes top-level fields of `run.json`."""
    path = run / layout.RUN_FILE
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
