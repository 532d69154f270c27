"""One rule: evidence that is taken away, or comes late, never turns a failure into a pass, nor lowers a cost
that is shown as complete.

Conversations and evals are generated from a seed. Those that do not pass on the whole evidence are run again
with each degradation, over gRPC. That run is then rescored, damaged on disk, rescored, reused and resumed.

NICEEVAL_SEEDS=20 runs it for twenty seeds, and NICEEVAL_SEEDS=7-7 for seed 7 alone.
"""

import importlib
import inspect
import json
import os
import pkgutil
import random
import re
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest

import niceeval
from niceeval import Limits, expect
from niceeval.context.scope import Scope
from tests.support.judges import completion, stand_in, verdict
from tests.support.suites import Suite

SUITE = Path(__file__).with_name("suite")
with mock.patch.object(sys, "path", [str(SUITE), *sys.path]):
    from conversations import DEGRADATIONS, conversation, cost_of, degraded
    from probes import PROBES, SCOPES

FIRST, _, LAST = os.environ.get("NICEEVAL_SEEDS", "1").rpartition("-")
SEEDS = range(int(FIRST or 1), int(LAST) + 1)
SHARES = (1, 0.5)
"""How much a degradation takes: all it can of one conversation and, if it is gradual, half of another."""
GRADUAL = ("dropped", "in_teardown")


def classes_in(package):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if "Handle" in (source := Path(module.module_finder.find_spec(module.name).origin).read_text()) or (
            "Scope" in source
        ):
            found = vars(importlib.import_module(module.name)).values()
            yield from (each for each in found if inspect.isclass(each) and each.__module__ == module.name)


def assertions():
    """Each public method that returns a handle or records a finding, each matcher, and each limit."""
    names = {f"limits.{name}" for name in Limits.model_fields}
    names |= {f"expect.{name}" for name in expect.__all__ if not inspect.isclass(getattr(expect, name))}
    for owner in classes_in(niceeval):
        for name, method in vars(owner).items():
            if name[0] != "_" and inspect.isfunction(method) and not owner.__name__.endswith("Handle"):
                returned = str(method.__annotations__.get("return"))
                if "Handle" in returned or re.search(r"\._assert\(|\.require\(\)", inspect.getsource(method)):
                    names.add(f"judge.{name}" if "Judge" in owner.__name__ else name)
    return names


def test_every_assertion_and_scope_has_a_generator():
    probed = {name.split()[0] for name in PROBES} - {"plain"}
    assert assertions() == probed, f"Give each assertion a line in {SUITE / 'probes.py'}."
    scopes = {each.__name__ for each in classes_in(niceeval) if issubclass(each, Scope) and each is not Scope}
    assert scopes == set(SCOPES), f"Give each scope an entry in SCOPES, in {SUITE / 'probes.py'}."


def judge(body):
    """Gives the worst choice if the work has the word to avoid, and otherwise a passing one."""
    text = json.dumps([body["model"], body["messages"]])
    found = re.search(r"avoid-(\w+)", text)[1][::-1] in text
    if "list_claims" in json.dumps(body["tools"]):
        return completion(("list_claims", {"claims": [{"claim": "All", "reason": "", "holds": not found}]}))
    return verdict(("YN" if '"Y"' in json.dumps(body["tools"]) else "CD")[found])


def only_warns(case, result):
    """The rule's one exception: a partial turn that ends in a reply is taken to have its final reply.

    Some agents' coverage is always partial, and their replies could otherwise never be checked.
    """
    last = degraded(case["seed"], case["degradation"], case["share"])[
        : 1 if case["scope"] in ("Turn", "Talk") else None
    ][-1]
    said = [event["type"] for event in last.events if event["type"] not in ("thinking", "compaction")]
    return said[-1:] == ["message"] and any(
        re.search("read `(reply|message)`", each) for each in result.warnings
    )


class Trial:
    """One seed's suite, with its cases and its live run on degraded evidence."""

    def __init__(self, root, seed, judge_url):
        self.suite, self.rng = Suite(shutil.copytree(SUITE, root)), random.Random(seed)
        self.env = {"JUDGE_URL": judge_url}
        self.cases = self._degrade(self._find_failures())
        self._store(self.cases)
        shutil.rmtree(root / ".niceeval")
        self.run("exp", "--tag", "masked", env={"LUCKY": "1"})
        self.live = self.run("exp")
        self.folder = self.suite.latest.folder

    def run(self, *arguments, env=None, suite=None):
        """The results of a command, by the number of their case."""
        suite = suite or self.suite
        ran = suite.run(*arguments, "--quiet", env=self.env | (env or {}), timeout=280)
        assert ran.code in (0, 1, 3) and "Traceback" not in ran.stderr, ran.output
        return {int(name.rpartition("/e")[2]): result for name, result in suite.results.items()}

    def copy(self, root):
        """A copy of the suite as the live run left it, and that run's folder there."""
        suite = Suite(shutil.copytree(self.suite.root, root))
        return suite, suite.root / ".niceeval" / self.folder.name

    def _store(self, cases):
        (self.suite.root / "cases.json").write_text(json.dumps(cases))

    def _find_failures(self):
        """For each probe, the cases that do not pass on the whole evidence."""
        found = {name: [] for name in PROBES}
        # Most probes fail at once, and the others are drawn for again.
        for draws in (len(SHARES), 12, 100):
            wanted = [name for name, cases in found.items() if len(cases) < len(SHARES)]
            if not wanted:
                break
            # Each experiment needs an eval.
            names = [*wanted * draws, "succeeded", "file_deleted"]
            self._store(cases := [self._draw(name) for name in names])
            for number, result in self.run("exp").items():
                case = cases[number]
                if result.outcome == "failed" or (case["probe"] == "plain raise" and result.error):
                    found[case["probe"]].append(case)
                else:
                    assert not result.error, (case, result.error, result.stack)
        assert all(found.values()), f"These never fail: {[name for name in found if not found[name]]}"
        return found

    def _draw(self, name):
        scope, seed = self.rng.choice([*SCOPES]), self.rng.getrandbits(32)
        scope = "EvalContext" if name.startswith("limits.") else scope
        return {"probe": name, "seed": seed, "scope": scope, "degradation": "whole", "share": 1}

    def _degrade(self, failures):
        return [
            case
            | {"degradation": degradation, "share": share}
            | ({"seed": -case["seed"]} if degradation == "masked" else {})
            for name, cases in failures.items()
            for case, share in zip(cases, SHARES, strict=False)
            for degradation, (takes_from, _) in DEGRADATIONS.items()
            if takes_from & PROBES[name].reads and (share == 1 or degradation in GRADUAL)
        ]

    def check(self, results):
        """Asserts the rule on a command's results."""
        assert len(results) == len(self.cases)
        wrong = []
        for number, result in results.items():
            case = self.cases[number]
            if self.live[number].outcome == "errored" and result.reused_from not in (None, self.folder.name):
                continue  # An error is no verdict, so `--cached` may look further back.
            # `--cached` and `--resume` run some again.
            live = result.started_at != self.live[number].started_at or results is self.live
            # Padding a value can change an answer by right. What went wrong live is reported there.
            should_fail = case["degradation"] != "cut" if live else self.live[number].outcome != "passed"
            if should_fail and result.outcome == "passed" and not (live and only_warns(case, result)):
                wrong.append(("passed", case))
            elif result.outcome == "skipped" and self.live[number].outcome == "failed":
                wrong.append(("skipped", case))
            if result.cost_complete and (result.estimated_cost_usd or 0) < self._paid(number, live) - 1e-9:
                wrong.append(("cost less", case))
        kinds = defaultdict(dict)
        for what, case in wrong:
            kinds[f"{what} when {case['degradation']}"].setdefault(case["probe"], case)
        lines = [
            f"{kind}: {', '.join(each)}\n  e.g. {next(iter(each.values()))}" for kind, each in kinds.items()
        ]
        if lines:
            pytest.fail("\n".join(sorted(lines)), pytrace=False)

    def _paid(self, number, live):
        """What the turns that were sent really cost."""
        if not live:
            return self.live[number].estimated_cost_usd or 0
        sent = len(json.loads((self.folder / self.live[number].artifacts_dir / "turns.json").read_text()))
        case, stopped = self.cases[number], self.cases[number]["probe"].startswith("limits.")
        turns = conversation(case["seed"])[:sent]
        # A limit cancels its turn, or an adapter breaks, before the agent has spent the rest.
        return (
            0
            if stopped or case["degradation"] == "broken_off"
            else sum(cost_of(u) for t in turns for u in t.usage)
        )


def damage(trial, folder, *, lines):
    """Damages one file of each attempt. With `lines`, tears some of the results' lines too."""
    rng = random.Random(trial.cases[0]["seed"])
    for number, result in sorted(trial.live.items()):
        home = folder / result.artifacts_dir
        files = sorted(file for file in home.glob("*.json") if file.stem not in ("logs", "o11y"))
        in_diff = "files" in PROBES[trial.cases[number]["probe"]].reads and rng.random() < 0.5
        file = home / "diff.json" if in_diff and (home / "diff.json").exists() else rng.choice(files)
        match rng.choice(["gone", "gone", "torn", "shortened", "no folder"]):
            case "gone":
                file.unlink()
            case "torn":
                file.write_bytes(file.read_bytes()[:-20])
            case "shortened":
                file.write_text(json.dumps(json.loads(file.read_text())[:1]))
            case "no folder":
                shutil.rmtree(home)
    if lines:
        file = folder / "attempts.jsonl"
        torn = [line[:-30] if rng.random() < 0.1 else line for line in sorted(file.read_text().splitlines())]
        file.write_text("\n".join(torn) + "\n")


@pytest.fixture(scope="module", params=SEEDS, ids="seed {}".format)
def trial(request, tmp_path_factory):
    with stand_in(judge) as server:
        yield Trial(tmp_path_factory.mktemp("evidence") / "suite", request.param, server.url)


def test_live(trial):
    assert {case["degradation"] for case in trial.cases} == set(DEGRADATIONS)
    trial.check(trial.live)


def test_rescore(trial, tmp_path):
    suite, _ = trial.copy(tmp_path / "suite")
    rescored = trial.run("rescore", suite=suite)
    trial.check(rescored)
    # Nor does a rescore buy its safety by erroring what it can grade.
    whole = [number for number, result in trial.live.items() if not result.altered]
    assert len(whole) > len(trial.live) / 2
    assert [trial.cases[n] for n in whole if rescored[n].outcome != trial.live[n].outcome] == []


def test_rescore_of_damaged_files(trial, tmp_path):
    suite, folder = trial.copy(tmp_path / "suite")
    damage(trial, folder, lines=False)
    trial.check(trial.run("rescore", suite=suite))


def test_cached_with_damaged_files_and_an_older_pass(trial, tmp_path):
    suite, folder = trial.copy(tmp_path / "suite")
    damage(trial, folder, lines=True)
    results = trial.run("exp", "--cached", suite=suite)
    assert any(result.reused_from == folder.name for result in results.values())
    trial.check(results)


def test_resume_with_damaged_files(trial, tmp_path):
    suite, folder = trial.copy(tmp_path / "suite")
    damage(trial, folder, lines=True)
    info = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(info | {"completedAt": None, "durationMs": None}))
    trial.check(trial.run("exp", "--resume", suite=suite))
    assert suite.latest.folder == folder
