"""`--shard`: narrows a plan to one share of its evals."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from functools import cache

from niceeval.model.shards import Shard, WholePlan
from niceeval.project.datasets import case_digest
from niceeval.project.sources import Sources
from niceeval.results.cases import storable
from niceeval.runner.fingerprints import Fingerprints
from niceeval.runner.plan import Plan


def share_of(plan: Plan) -> Plan:
    """The part of a plan that its `shard` setting names, or else all of it. An experiment may be left empty.

    An eval stays in one shard with all its experiments and repeats. An experiment's budget is shared out too.
    """
    if plan.settings.shard is None:
        return plan
    shard, experiments = Shard.parse(plan.settings.shard), []
    for whole in plan.experiments:
        evals = [item for item in whole.evals if shard.holds(item.id)]
        budget = (whole.info.budget or 0) * len(evals) / len(whole.evals) or None
        info = whole.info.model_copy(update={"evals": [item.id for item in evals], "budget": budget})
        experiments.append(replace(whole, info=info, evals=evals))
    return replace(plan, experiments=experiments)


def describe_whole(plan: Plan) -> WholePlan:
    """What each shard stores of the whole plan, so that `merge` can tell which belong together."""
    root, digest = plan.suite.root, hashlib.sha256()
    code = cache(Sources(plan.suite).digests)

    def portable(value: object) -> str:
        # Cases and flags may hold paths into the suite, which each machine keeps somewhere else.
        return json.dumps(storable(value), sort_keys=True, ensure_ascii=False).replace(str(root), "")

    for item in dict.fromkeys(item for experiment in plan.experiments for item in experiment.evals):
        case = item.arguments[0] if item.arguments and case_digest(item.arguments[0]) else None
        digest.update(ascii((item.id, code(root / item.file), portable(case))).encode())
    flags = portable([experiment.info.flags for experiment in plan.experiments])
    return WholePlan(
        evals={experiment.info.id: experiment.info.evals for experiment in plan.experiments},
        digest=digest.hexdigest()[:32],
        flags_digest=hashlib.sha256(flags.encode()).hexdigest()[:32],
        plan_fingerprint=Fingerprints(plan).plan,
    )
