"""Finds the shards of a run, and checks that they belong together."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

from pydantic import TypeAdapter

from niceeval.model.shards import Shard, WholePlan
from niceeval.model.text import show
from niceeval.results import layout
from niceeval.results.files import FolderReader
from niceeval.results.folder import Results
from niceeval.results.outline import read_outline
from niceeval.results.reader import ResultsError, Run

# Each machine may have its own value for these. What was selected is compared by the evals that it gave.
_OWN_SETTINGS = {"shard", "max_concurrency", "budget", "endpoint", "keep_sandbox", "cached"}
_SELECTION = {"experiments", "evals", "tags"}
_OWN_PLAN = {"evals", "adapter", "budget", "lost", "description"}

_SEARCHED = ("*", "*/*", "*/*/*")


@dataclass(frozen=True)
class StoredShard:
    """A stored run that is one shard."""

    run: Run
    shard: Shard
    whole: WholePlan

    @cached_property
    def adapter_sources(self) -> dict[str, dict[str, str]]:
        """The digests of its adapters' files, by experiment id and path."""
        validate = TypeAdapter(dict[str, dict[str, str]]).validate_python
        return (
            FolderReader(self.run.folder).read(self.run.folder / layout.ADAPTER_SOURCES_FILE, validate) or {}
        )

    def __str__(self) -> str:
        return f"{self.shard} (run {self.run.id})"


def find_shards(results: Results, names: Sequence[str]) -> list[StoredShard]:
    """Opens the shards in order. A name is a run's, or that of a folder with shards in it.

    Raises:
        ResultsError: A run is no shard, a shard is there twice, or two are not parts of one run.
    """
    shards = [_as_shard(run) for name in names for run in _runs_named(results, name)]
    shards.sort(key=lambda each: each.shard)
    for other in shards[1:]:
        _refuse(shards[0], other, _differences(shards[0], other))
    # A shard with no evals has met no adapter, and one from a copy of the files has no commit.
    for one, other in combinations(shards, 2):
        if one.shard == other.shard:
            raise ResultsError(
                f"Shard {one.shard} is there twice, as run {one.run.id} and run {other.run.id}. Give one."
            )
        _refuse(one, other, _differences_where_known(one, other))
    return shards


def _runs_named(results: Results, name: str) -> list[Run]:
    if os.path.isfile(name):
        raise ResultsError(f"{name} is a file. To keep the evidence, merge needs each shard's whole folder.")
    if not os.path.isdir(name) or os.path.lexists(Path(name, layout.RUN_FILE)):
        if "/" in name and not os.path.exists(name):
            raise ResultsError(f"There is no folder {name}.")
        return [results.run(name)]
    folders = [file.parent for depth in _SEARCHED for file in Path(name).glob(f"{depth}/{layout.RUN_FILE}")]
    # A run that cannot be read may be a shard, so it is opened, which says what is wrong.
    wanted = [
        each
        for each in sorted(folders)
        if not (outline := read_outline(each)) or (outline.settings.shard and not outline.rescored_from)
    ]
    if not wanted:
        raise ResultsError(f"{name} holds no shard. `niceeval exp --shard 1/2` stores one in .niceeval/.")
    return [Run(folder.resolve()) for folder in wanted]


def _as_shard(run: Run) -> StoredShard:
    info = run.info
    if info.rescored_from:
        raise ResultsError(
            f"Run {run.id} is a rescore. Merge the shards as they ran, and rescore the result."
        )
    if not info.settings.shard or not info.whole:
        raise ResultsError(f"Run {run.id} is not a shard. Only runs of `niceeval exp --shard` are merged.")
    if run.running:
        raise ResultsError(f"Run {run.id} is still going on. Wait for it, or stop it first.")
    shard = Shard.parse(info.settings.shard)
    due = {name: list(filter(shard.holds, evals)) for name, evals in info.whole.evals.items()}
    if due != {plan.id: plan.evals for plan in info.plan}:
        raise ResultsError(f"Run {run.id} is damaged: its evals are not those of shard {shard}.")
    return StoredShard(run, shard, info.whole)


def _refuse(one: StoredShard, other: StoredShard, differences: Iterator[str]) -> None:
    if difference := next(differences, None):
        raise ResultsError(
            f"Shards {one} and {other} are not parts of one run: {difference}. "
            "Run every shard on the same code, with the same flags."
        )


def _differences(one: StoredShard, other: StoredShard) -> Iterator[str]:
    a, b = one.run.info, other.run.info
    if one.shard.total != other.shard.total:
        yield "they split it into different numbers of shards"
    if a.code_digest != b.code_digest:
        yield "they were made by different builds of niceeval"
    if list(one.whole.evals) != list(other.whole.evals):
        yield f"their experiments are {', '.join(one.whole.evals)} and {', '.join(other.whole.evals)}"
    for name, evals in one.whole.evals.items():
        if apart := set(evals) ^ set(other.whole.evals[name]):
            yield f"only one of them selected {min(apart)}"
    for name, value in a.settings:
        if name not in _OWN_SETTINGS | _SELECTION and value != (theirs := getattr(b.settings, name)):
            yield f"--{name.replace('_', '-')} is {show(value, 80)} and {show(theirs, 80)}"
    # Stored flags may differ by right, in a path. Hashed ones may too, in a key.
    own = _OWN_PLAN | {"flags"} if one.whole.flags_digest == other.whole.flags_digest else _OWN_PLAN
    for ours, plan in zip(a.plan, b.plan, strict=True):
        for name, value in ours:
            if name not in own and value != (theirs := getattr(plan, name)):
                yield f"{name} of {plan.id} is {show(value, 80)} and {show(theirs, 80)}"
    if one.whole.digest != other.whole.digest:
        yield "an eval, a helper or a case differs"


def _differences_where_known(one: StoredShard, other: StoredShard) -> Iterator[str]:
    a, b = one.run.info, other.run.info
    if a.git and b.git and a.git.commit != b.git.commit:
        yield f"their commits are {a.git.commit[:10]} and {b.git.commit[:10]}"
    for name, ours in a.adapters.items():
        if (theirs := b.adapters.get(name)) and (ours.name, ours.version) != (theirs.name, theirs.version):
            yield f"the adapter of {name} is {ours.name} {ours.version} and {theirs.name} {theirs.version}"
    for name, files in one.adapter_sources.items():
        if files != (their_files := other.adapter_sources.get(name, {})):
            yield from (
                f"the adapter's {path} differs"
                for path, digest in files.items()
                if their_files.get(path, digest) != digest
            )
