"""A large run keeps its results on disk, and a long history is read only where it is needed."""

import copy
import gc
import json
import random
import re
import shutil
import tracemalloc
from datetime import UTC, datetime

import pytest
from junitparser import JUnitXml
from pydantic_core import to_json

import niceeval
from niceeval.model import Assertion, AttemptResult, EvalInfo, ExperimentInfo, RunInfo, Settings, Usage
from niceeval.project import Suite
from niceeval.reporters import Json, JUnit
from niceeval.results import Results, ResultsError, Run, find_sides, kept, layout, pieces, reader
from niceeval.results.kept import KeptResults
from niceeval.results.outline import read_outline
from niceeval.results.store import RunStore
from niceeval.results.summary import summarize
from niceeval.runner import cache
from niceeval.runner.plan import make_plan
from niceeval.view import cached_run
from niceeval.view.site import Site


def result(rng, experiment, name):
    def maybe(value):
        return value if rng.random() < 0.5 else None

    def usage():
        return maybe(Usage(input_tokens=maybe(rng.randrange(9999)), output_tokens=7, requests=maybe(2)))

    outcome = rng.choice(["passed", "passed", "failed", "errored", "skipped"])
    gate = Assertion(name=f"has({name})", outcome="failed" if outcome == "failed" else "passed", score=1)
    gate.unverified = rng.random() < 0.2
    judged = Assertion(name=f"judge.rubric({rng.randrange(3)})", outcome="passed", location="e.py:1")
    judged.score, judged.judge_call, judged.label = rng.random(), 0, maybe("tone")
    return AttemptResult(
        id=name,
        experiment=experiment,
        attempt=1,
        outcome=outcome,
        error='<testcase /> "results":[' if outcome == "errored" else None,
        artifacts_dir=layout.attempt_dir(experiment, name, 1),
        assertions=[gate, *filter(None, [maybe(judged)])],
        duration_ms=rng.randrange(999),
        metrics=maybe({"steps": rng.randrange(9)}) or {},
        score=maybe(1),
        max_score=2,
        cost_complete=rng.random() < 0.9,
        **{f"{whose}usage": usage() for whose in ("", "judge_", "user_")},
        **{f"{whose}_cost_usd": maybe(rng.random()) for whose in ("estimated", "judge", "user")},
    )


def plan(size, experiments=("a", "b"), year=2025):
    names, time = [f"e/{n}" for n in range(size)], datetime(year, 1, 1, tzinfo=UTC)
    return RunInfo(
        id=f"{year}0101T000000000Z-aaaaaa",
        started_at=time,
        completed_at=time,
        plan=[ExperimentInfo(id=each, evals=names) for each in experiments],
        evals=[EvalInfo(id=name) for name in names],
    )


def write(folder, info, seed=0, whole=None):
    (folder := folder / info.id).mkdir(parents=True)
    store, rng = RunStore(folder), random.Random(seed)
    store.write(layout.RUN_FILE, info)
    results = KeptResults(folder / layout.ATTEMPTS_FILE, [])
    for each in (result(rng, one.id, name) for one in info.plan for name in one.evals):
        results.add(each)
        start = store.size
        store.append(each)
        results.stored(each, start, store.size)
        if whole is not None:
            whole.append(each)
    store.close()
    return results


@pytest.mark.parametrize("seed", range(5))
def test_results_on_disk_give_the_same_summary_and_reports(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(kept, "MAX_WHOLE", 5)
    monkeypatch.setattr(pieces, "_BATCH", 7)
    info, whole = plan(seed * 10), []
    results, expected = write(tmp_path, info, seed, whole), summarize(info, whole)
    shutil.rmtree(tmp_path / info.id)
    with monkeypatch.context() as patch:
        patch.delattr(kept._Brief, "whole")
        summary = results.summary(info)
        assert b"".join(pieces.summary_json(summary)) == to_json(expected, by_alias=True)
    assert b"".join(pieces.run_json(info)) == to_json(info, by_alias=True)
    Json(tmp_path / "out.json").on_run_complete(summary)
    assert (tmp_path / "out.json").read_bytes() == to_json(expected, by_alias=True, indent=2) + b"\n"
    report = JUnitXml.fromstring(written := JUnit("x").render(summary))
    figures = [
        (each.tests, each.failures, each.errors, each.skipped, each.time) for each in (report, *report)
    ]
    report.update_statistics()
    assert figures == [(e.tests, e.failures, e.errors, e.skipped, e.time) for e in (report, *report)]
    assert report.tests == len(whole) and written == JUnit("x").render(expected)

    twin = copy.deepcopy(summary)
    assert twin.model_dump() == expected.model_dump()
    assert type(twin.results) is list and twin.results == [*summary.results] == whole


def test_a_stored_result_takes_little_memory_to_the_end_of_its_run(tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "MAX_WHOLE", 0)
    monkeypatch.setattr(pieces, "_BATCH", 20)

    def peak(size, year):
        info = plan(size, ["a"], year)
        tracemalloc.start()
        try:
            summary = write(tmp_path, info).summary(info)
            assert sum(map(len, pieces.summary_json(summary))) > 300 * size
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10, 2020)
    assert peak(1000, 2021) < 1500 * 1000


CASES = """
    @define_eval(cases=[{"id": n} for n in range(6)], metadata={"about": os.environ["MY_API_KEY"]})
    async def e(t, case):
        await t.send(script(say("hi"), usage()))
        t.message_includes("hi" if case["id"] != 4 else "bye")
"""


def test_a_run_with_its_results_on_disk_reports_and_stores_them_all(suite):
    suite.evals("    import os" + CASES).write({
        "niceeval_config.py": """
            from pathlib import Path
            from niceeval import define_config
            from niceeval.reporters import Json
            from niceeval.results import kept, pieces

            kept.MAX_WHOLE, pieces._BATCH = 1, 4

            class Mine:
                def on_run_start(self, run):
                    Path("start.json").write_text(run.model_dump_json())

                def on_run_complete(self, summary):
                    for each in summary.results:
                        each.model = "edited"
                    Path("mine.json").write_text(summary.model_dump_json())

            config = define_config(reporters=[Mine(), Json("config.json")])
        """
    })  # fmt: skip
    env = {"MY_API_KEY": "sk-very-secret-0123456789", "GITHUB_ACTIONS": "true"}
    ran = suite.run("exp", "--json", "flag.json", "--junit", "flag.xml", code=1, env=env)
    assert "niceeval show a/e/4" in ran.stdout and "::error" in ran.stdout and "reporter" not in ran.stderr
    run = suite.latest
    for path in (run.folder / "summary.json", suite.root / "flag.json", suite.root / "config.json"):
        assert json.loads(path.read_text()) == run.summary.model_dump(mode="json")
    assert [each["model"] for each in json.loads((suite.root / "mine.json").read_text())["results"]] == [
        "edited"
    ] * 6
    assert RunInfo.model_validate_json((suite.root / "start.json").read_text()).evals == run.info.evals
    assert len(run.info.evals) == len(run.cases) == 6
    assert env["MY_API_KEY"] not in (run.folder / "run.json").read_text()
    report = JUnitXml.fromfile(str(suite.root / "flag.xml"))
    assert (report.tests, report.failures) == (6, 1)


def test_the_repr_of_a_plan_holds_each_case_once(suite):
    """Python 3.11's asyncio makes it at the end of `--cached --dry`."""
    suite.evals("@define_eval(cases=[{'id': n, 'text': 'needle'} for n in range(9)])\nasync def e(t, c): ...")
    with Suite(suite.root) as opened:
        assert repr(make_plan(opened, Settings())).count("needle") == 9


@pytest.fixture
def history(tmp_path, monkeypatch):
    """Twelve runs of one suite, and the list of those whose attempts have been read."""
    for year in range(2010, 2022):
        write(tmp_path / ".niceeval", plan(20, ["a"], year))
    read, original = [], reader.Run._read_attempts

    def noting(run, **options):
        read.append(run.id[:4])
        return original(run, **options)

    monkeypatch.setattr(reader.Run, "_read_attempts", noting)
    return Results(tmp_path / ".niceeval"), read


def test_finding_an_attempt_or_a_side_reads_only_its_run(history):
    results, read = history
    for name in ("e/1x", "e/1/a2", "b/e/1", "e%2F1x", "%ff"):
        with pytest.raises(ResultsError, match=re.escape(f"called {name}")):
            results.find(name)
    assert not read
    for name in ("e/1", "a/e/1", "e/1/a1", "a/e/1/a1"):
        assert [each.id for each in results.find(name)[1]] == ["e/1"]
    find_sides(results, "a", "latest")
    assert set(read) == {"2021"}


def test_the_viewer_reads_old_runs_only_for_their_figures_and_keeps_few_open(history, monkeypatch):
    monkeypatch.setattr(cached_run, "_ROOM", 0)
    results, read = history
    site = Site(results.folder)
    assert len(json.loads(site.document("index"))["runs"]) == 12
    assert len(json.loads(site.document("catalogue"))["evals"]) == 20
    assert read == ["2021"]
    assert site.document("history") == site.document("history")
    assert len(read) == 12
    for run_id in results.run_ids():
        assert json.loads(site.document(f"run/{run_id}"))["cells"]
    gc.collect()
    assert sum(type(each) is Run and each.folder.parent == results.folder for each in gc.get_objects()) == 2


@pytest.fixture
def opened(monkeypatch):
    """The runs whose whole plan has been read, with its description of every eval of the suite."""
    found, original = [], reader.Run._read_info

    def noting(run, path):
        found.append(run.id[:4])
        return original(run, path)

    monkeypatch.setattr(reader.Run, "_read_info", noting)
    return found


def test_a_side_is_found_without_opening_the_partial_runs_after_it(history, opened):
    results, read = history
    for year in range(2022, 2030):
        info = plan(20, ["a"], year)
        info.settings = Settings(evals=["e"]) if year % 2 else Settings(failed=True)
        info.plan[0].evals = ["e/1"] if year > 2023 else info.plan[0].evals
        write(results.folder, info)
    # That of 2023 names some evals, and they are all that there are.
    assert find_sides(results, "a", "a")[0].run.id[:4] == "2023"
    assert set(opened) == {"2029", "2023"} and set(read) == {"2023"}


def test_failed_and_cached_read_only_runs_of_their_evals_and_not_their_suites(
    suite, opened, monkeypatch, capsys
):
    suite.evals("""
        @define_eval(cases=[{"id": n} for n in range(3)])
        async def e(t, case):
            await t.send(script(say("hi")))
            t.message_includes("bye")
    """)
    suite.run("exp", "local", "a/e/0", code=1)
    wanted = suite.latest.id
    suite.run("exp", "local", "a/e/1", code=1)
    for year in range(2010, 2015):
        shutil.copytree(suite.latest.folder, suite.root / f".niceeval/{year}0101T000000000Z-aaaaaa")
    opened.clear()
    read, lines, matching = [], reader.Run._read_attempts, cache._read
    monkeypatch.setattr(Run, "_read_attempts", lambda run, **how: read.append(run.id) or lines(run, **how))
    monkeypatch.setattr(cache, "_read", lambda at, *rest: read.append(at.name) or matching(at, *rest))
    for flag, said in (("failed", "run   a/e/0"), ("cached", "reuse a/e/0")):
        niceeval.run(suite.root, "local", ["a/e/0", "a/e/2"], dry=True, **{flag: True})
        assert said in capsys.readouterr().out
    assert read == [wanted, wanted] and not opened


def test_a_flag_that_looks_like_the_list_of_evals_does_not_cut_an_outline_short(tmp_path):
    info = plan(3)
    info.settings.flags = info.plan[0].flags = {"x": 1, "evals": [{"id": "e"}]}
    write(tmp_path, info)
    assert [each.id for each in read_outline(tmp_path / info.id).plan] == ["a", "b"]
    assert reader.RunWithoutEvals(tmp_path / info.id).info.plan == info.plan


def test_an_attempt_is_freed_without_the_garbage_collector(suite):
    suite.evals("""
        import gc
        gc.disable()

        @define_eval(cases=[{"id": n} for n in range(5)])
        async def e(t, case):
            await t.send(script(say("hi")))
            t.message_includes("hi")
            kinds = [type(each).__name__ for each in gc.get_objects()]
            t.metric("alive", max(map(kinds.count, ["Lease", "Recorder"])))
    """).experiment("max_concurrency=1").run("exp")
    assert [each.metrics["alive"] for each in suite.latest.attempts] == [1] * 5
