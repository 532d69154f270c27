"""Makes one stored run of a run's shards. The shards stay as they are."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from math import fsum
from pathlib import Path

from niceeval.model import ExperimentInfo, RunInfo
from niceeval.model.events import now
from niceeval.model.runs import LostSpend
from niceeval.model.shards import MISSING_SHARDS
from niceeval.model.text import shorten
from niceeval.results import layout
from niceeval.results.files import FolderReader
from niceeval.results.flights import flight_file, list_flights
from niceeval.results.folder import Results
from niceeval.results.journal import read_journal
from niceeval.results.lost import plan_with_lost
from niceeval.results.reader import Run
from niceeval.results.shards import StoredShard, find_shards
from niceeval.results.store import RunStore
from niceeval.results.summary import summarize
from niceeval.results.totals import add_spend


def merge(results: Results, names: Sequence[str]) -> Run:
    """Stores the named shards as one new run in `results`, and returns it.

    The evals of a missing shard are attempts that never started, so such a run has no full verdict.

    Raises:
        ResultsError: As for `find_shards`. Nothing is stored.
        OSError: The run cannot be written. Nothing is stored.
    """
    shards = find_shards(results, names)
    store = RunStore.create(results.folder)
    try:
        _write(store, shards)
    except BaseException:
        shutil.rmtree(store.folder, ignore_errors=True)
        raise
    finally:
        store.close()
    return Run(store.folder)


def _write(store: RunStore, shards: list[StoredShard]) -> None:
    info = _merged_info(store.folder.name, shards)
    store.write(layout.RUN_FILE, info)
    sources: dict[str, dict[str, str]] = {}
    for each in shards:
        _copy_shard(store, each)
        for name, files in each.adapter_sources.items():
            sources.setdefault(name, {}).update(files)
    for name, content in (
        (layout.SOURCES_FILE, {path: text for each in shards for path, text in each.run.sources.items()}),
        (layout.CASES_FILE, {key: case for each in shards for key, case in each.run.cases.items()}),
        (layout.ADAPTER_SOURCES_FILE, sources),
    ):
        if content:
            store.write(name, content)
    info.completed_at = now()
    store.write(layout.RUN_FILE, info)
    store.write(layout.SUMMARY_FILE, summarize(info, (one for each in shards for one in each.run.attempts)))


def _copy_shard(store: RunStore, shard: StoredShard) -> None:
    run, inside = shard.run, FolderReader(shard.run.folder, "its run").confined
    # An attempt with no result may have tries that were paid for.
    unstarted = [(each.id, *rest) for each in run.summary.experiments for rest in each.unstarted_attempts]
    for key in (*(result.key for result in run.attempts), *unstarted):
        store.copy(inside(run.folder / layout.attempt_dir(*key)), layout.attempt_dir(*key))
    for result in run.attempts:
        store.append(result)
    for key, tries in read_journal(run.folder).items():
        store.note_tries(key, tries)
    records = (flight_file(key) for key, *_ in list_flights(run.folder))
    store.write_files(".", {name: inside(run.folder / name).read_bytes() for name in records})
    logs = inside(run.folder / layout.ADAPTER_LOGS_DIR)
    files: Iterator[Path] = filter(os.path.isfile, logs.rglob("*"))
    store.write_files(
        layout.ADAPTER_LOGS_DIR,
        {f"shard{shard.shard.number}-{file.relative_to(logs)}": inside(file).read_bytes() for file in files},
    )


def _merged_info(run_id: str, shards: list[StoredShard]) -> RunInfo:
    infos, first = [each.run.info for each in shards], shards[0]
    budgets = [info.settings.budget for info in infos]
    return first.run.info.model_copy(
        update={
            "id": run_id,
            "started_at": now(),
            "completed_at": None,
            "duration_ms": max(info.duration_ms or 0 for info in infos) or None,
            "interrupted": False,
            "problems": list(_problems(shards)),
            "warnings": list(dict.fromkeys(text for info in infos for text in info.warnings)),
            "settings": first.run.info.settings.model_copy(update={"shard": None, "budget": _sum(budgets)}),
            "git": max((info.git for info in infos if info.git), key=lambda git: git.dirty, default=None),
            "adapters": {name: identity for info in infos for name, identity in info.adapters.items()},
            "plan": [_merged_plan(shards, place) for place in range(len(first.run.info.plan))],
            "plan_fingerprint": first.whole.plan_fingerprint,
            "whole": None,
            "merged_from": [each.run.id for each in shards],
        }
    )


def _merged_plan(shards: list[StoredShard], place: int) -> ExperimentInfo:
    runs = [each.run for each in shards]
    parts = [plan_with_lost([run.info.plan[place]], run.folder, run.lost, run.attempts)[0] for run in runs]
    spends = [part.lost_spend for part in parts if part.lost_spend]
    return parts[0].model_copy(
        update={
            "evals": shards[0].whole.evals[parts[0].id],
            "budget": _sum([part.budget for part in parts if part.evals]),
            "lost": sum(part.lost for part in parts),
            "lost_spend": LostSpend(**add_spend(spends)) if spends else None,
        }
    )


def _sum(budgets: list[float | None]) -> float | None:
    """The total of some budgets. If one has no limit, neither has the total."""
    return round(fsum(filter(None, budgets)), 9) if budgets and all(budgets) else None


def _problems(shards: list[StoredShard]) -> Iterator[str]:
    total, present = shards[0].shard.total, {each.shard.number for each in shards}
    if missing := [f"{number}/{total}" for number in range(1, total + 1) if number not in present]:
        yield f"{MISSING_SHARDS} {shorten(', '.join(missing), 300)}. Run them, and merge again."
    for each in shards:
        for text in dict.fromkeys((*each.run.notices, *each.run.summary.problems)):
            yield f"Shard {each.shard}: {text}"
