"""The names of the files and folders in a results folder."""

from __future__ import annotations

import re
from urllib.parse import quote

RESULTS_DIR = ".niceeval"
LABELS_FILE = "labels.jsonl"
CALIBRATION_FILE = "calibration.jsonl"
RUN_FILE = "run.json"
ATTEMPTS_FILE = "attempts.jsonl"
SUMMARY_FILE = "summary.json"
BASELINE_FILE = "baseline.json"
SOURCES_FILE = "sources.json"
CASES_FILE = "cases.json"
CLASSIFICATION_FILE = "classification.json"
JOURNAL_FILE = "begun.jsonl"
ADAPTER_SOURCES_FILE = "adapter-sources.json"
WRITTEN_FILE = "written.json"
TRY_FILE = "result.json"
OWN_TRY_FILE = "own-result.json"
ADAPTER_LOGS_DIR = "_adapters"
LIVE_DIR = "_live"
ARTIFACTS_DIR = "artifacts"

# By the field of `Evidence` that each holds.
EVIDENCE_FILES = {
    "events": "events.json",
    "turns": "turns.json",
    "logs": "logs.json",
    "answers": "answers.json",
    "judge_calls": "judges.json",
    "simulations": "simulations.json",
    "diff": "diff.json",
    "trace": "trace.json",
    "o11y": "o11y.json",
    "manifest": "agent-setup.json",
}

MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 700

# A leading dot would hide a folder or climb out of the run; `.json` could take the place of a file of ours.
_UNSAFE = re.compile(r"[^\w.\-]|^\.|\.$|\.(?=jsonl?$)", re.IGNORECASE)


def escape(segment: str) -> str:
    """Makes a safe folder name of `segment`. `unquote` turns it back, except that empty text becomes `%`."""
    return _UNSAFE.sub(_percent, segment) or "%"


def _percent(found: re.Match[str]) -> str:
    return {".": "%2E", "~": "%7E"}.get(found[0]) or quote(found[0], safe="", errors="surrogatepass")


def eval_dir(experiment: str, eval_id: str) -> str:
    """Returns an eval's folder, relative to its run. Each `/` in an id starts a subfolder."""
    return "/".join(map(escape, f"{experiment}/{eval_id}".split("/")))


def attempt_dir(experiment: str, eval_id: str, attempt: int) -> str:
    """Returns an attempt's folder, relative to its run. Attempts count from 1."""
    return f"{eval_dir(experiment, eval_id)}/a{attempt}"


def artifact_file(name: str) -> str:
    """Returns an artifact's path, relative to its attempt's folder. A long name keeps only its end."""
    safe = re.sub(r"[^\w.\-]|^\.", _percent, name) or "%"
    return f"{ARTIFACTS_DIR}/{safe.encode()[-MAX_NAME_BYTES:].decode(errors='ignore')}"
