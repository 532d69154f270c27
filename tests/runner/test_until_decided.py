"""`--until-decided` and `--against`, on real runs of the scripted agent."""

import json
import shutil
import signal

import pytest
from junitparser import JUnitXml

import niceeval
from niceeval.model.sampling import drawn_order
from niceeval.results import Side, compare, compare_slices, open_results
from niceeval.results.anytime import anytime_mean_interval
from niceeval.view.overview import Overview
from tests.support import pages
from tests.support.suites import Suite, finish, wait_for

SIZE = 120
IDS = [f"a/case/{n}" for n in range(SIZE)]
ORDER = drawn_order(IDS, 0)

EVALS = f"""
@define_eval(cases=[{{"id": str(n), "n": n, "odd": n % 2}} for n in range({SIZE})])
async def case(t, case):
    n, flags = case["n"], t.flags
    if n in flags.get("skip", ()):
        t.skip("not today")
    await asyncio.sleep(flags.get("pause", 1) * (n in flags.get("slow", ())))
    spend = [usage(costUSD=0.01)] * flags.get("priced", True)
    await t.send(script(say("hi"), *spend, end()))
    if n in flags.get("error", ()):
        raise RuntimeError("down")
    t.check(n not in flags.get("fail", ()), equals(True))
"""
GUARD = """
@define_eval(pass_rate=1.0)
async def guard(t):
    await t.send(script(say("hi"), usage(costUSD=0.01), end()))
    t.check(t.flags.get("guard", True), equals(True))
"""
EVERY, EVEN = list(range(SIZE)), list(range(0, SIZE, 2))


def numbers(ids):
    return [int(name.rpartition("/")[2]) for name in ids]


def make(root, old=None, new=None, options=""):
    """The baseline is `old`, which comes second in the alphabet."""
    suite = Suite.scripted(root).evals(EVALS).config("max_concurrency=2")
    suite.experiment(f"flags={old or {}}, {options}", "old")
    return suite.experiment(f"flags={new or {}}, {options}", "new")


def decide(suite, *more, code):
    ran = suite.run("exp", "old,new", "--until-decided", "--quiet", *more, code=code)
    return ran, suite.latest


def ran_by(run, experiment):
    return {each.id for each in run.attempts if each.experiment == experiment}


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    suite = make(tmp_path_factory.mktemp("sampled"), new={"fail": EVEN}).evals(GUARD, "z")
    ran, _ = decide(suite, "--junit", "junit.xml", "--json", "sample.json", code=1)
    return suite, ran


@pytest.fixture
def sample(sampled, tmp_path):
    return Suite(shutil.copytree(sampled[0].root, tmp_path / "copy"))


def test_it_stops_at_a_proven_fall_keeps_what_began_and_says_what_it_saved(sampled):
    suite, ran = sampled
    run = suite.latest
    decision, evals = run.summary.decision, ran_by(run, "new")
    assert (decision.verdict, decision.baseline, decision.candidate) == ("worse", "old", "new")
    assert evals == ran_by(run, "old")
    assert evals - {"z/guard"} == set(ORDER[: len(evals) - 1])
    assert "z/guard" in evals
    assert decision.pairs <= len(evals) <= decision.pairs + 5 < SIZE / 2
    assert (run.summary.unstarted, run.summary.lost, run.notices) == (0, 0, [])
    assert decision.saved_attempts == 2 * (SIZE + 1 - len(evals))
    assert decision.saved_usd == pytest.approx(0.01 * decision.saved_attempts)
    assert f"Saved {decision.saved_attempts} of 242 attempts. That is about $" in ran.stdout


def test_a_sample_is_marked_wherever_it_is_shown(sampled):
    suite, _ = sampled
    run = suite.latest
    assert "new is a sample: --until-decided left out" in suite.run("show", code=0).stdout
    head = Overview(run).head
    assert all(each.mark.startswith("a sample of") for each in head.experiments)
    assert "B is worse than A" in head.notices[0]
    *sides, last = JUnitXml.fromfile(str(suite.root / "junit.xml"))
    assert all("sample" in {each.name for each in side.properties()} and not side.errors for side in sides)
    assert (last.name, last.failures) == ("until-decided", 1)


def test_compare_uses_the_same_method_and_asks_for_the_rest_when_a_sample_cannot_tell(sampled):
    suite, _ = sampled
    run = suite.latest
    found = json.loads(suite.run("compare", "sample.json:old", "sample.json:new", "--json", code=1).stdout)
    assert (found["conclusion"], found["onlyA"]) == (run.summary.decision.conclusion, [])
    assert any(note.startswith("B is a sample") for note in found["notes"])
    a, b = (Side(run.summary, name, run=run) for name in ("old", "new"))
    unsettled = compare(a, b, max_drop=0.3)
    assert unsettled.exit_code == 3
    assert "--resume" in unsettled.conclusion
    assert [each.regressed > 0 for each in compare_slices(a, b, "odd")] == [True, False, False]


def test_other_figures_get_anytime_intervals_over_the_drawn_evals(sampled):
    run = sampled[0].latest
    a, b = (Side(run.summary, name) for name in ("old", "new"))
    found = compare(a, b, gates=["cost<=+20%", "time<=+100s"])
    assert [each.outcome for each in found.gates] == ["passed", "passed"]
    times = [{each.id: each.duration_ms for each in side.results if each.id != "z/guard"} for side in (a, b)]
    drawn = [times[1][key] - times[0][key] for key in times[0]]
    assert dict(found.duration_ms.interval) == pytest.approx(dict(anytime_mean_interval(drawn)))


def test_resume_takes_a_sample_to_the_end_and_pays_for_nothing_twice(tmp_path):
    suite = make(tmp_path, new={"fail": EVEN})
    _, before = decide(suite, code=1)
    started = {each.key: each.started_at for each in before.attempts}
    refused = suite.run("exp", "new", "--against", "latest:old", code=2)
    assert f"is a sample. Finish it with `niceeval exp --resume {before.id}`" in refused.stderr
    suite.run("exp", "--resume", "--quiet", code=1)
    after = suite.latest
    assert (after.id, len(after.attempts), after.summary.decision) == (before.id, 2 * SIZE, None)
    assert started.items() <= {each.key: each.started_at for each in after.attempts}.items()
    assert [each.mark for each in Overview(after).head.experiments] == [None, None]
    assert compare(Side(after.summary, "old"), Side(after.summary, "new")).margin is None


def test_failed_and_merge_do_not_take_what_was_left_out_for_misses(sample):
    failed = sample.latest.summary.failed
    assert f"{failed} attempts would run" in sample.run("exp", "new", "--failed", "--dry", code=0).stdout
    sample.run("merge", "latest", code=2)


def test_a_rescore_decides_again_and_has_no_verdict_if_the_sample_no_longer_tells(sample):
    sample.run("rescore", "--quiet", code=1)
    sample.evals(EVALS.replace('n not in flags.get("fail", ())', "True"))
    said = " ".join(sample.run("rescore", "--quiet", code=3).stdout.split())
    assert "the sample is too small" in said
    assert "Start a new run" in said
    assert "exp --resume" not in said


def test_slow_attempts_are_counted_in_their_place(tmp_path):
    """B fails the first dozen, slowly, and is then far better. By time of ending it would be better."""
    first = numbers(ORDER[:12])
    new = {"fail": first, "slow": first, "pause": 0.3}
    suite = make(tmp_path, old={"fail": numbers(ORDER[12:])}, new=new)
    _, run = decide(suite, "--max-concurrency", 40, code=1)
    assert run.summary.decision.pairs <= 12
    assert run.summary.unstarted == run.summary.errored == 0


def test_an_evals_own_rate_fails_a_run_that_is_otherwise_better(tmp_path):
    suite = make(tmp_path, old={"fail": EVERY}, new={"guard": False}).evals(GUARD, "z")
    ran, run = decide(suite, code=1)
    assert run.summary.decision.failing == ["z/guard"]
    assert run.summary.decision.saved_attempts
    assert "See z/guard." in ran.stdout


def test_what_does_not_change_the_decision_is_still_said(tmp_path):
    suite = make(tmp_path, old={"fail": EVERY, "guard": False}, new={"guard": False}).evals(GUARD, "z")
    ran, run = decide(suite.config("max_concurrency=2, gates=['cost<=+20%']"), code=0)
    assert run.summary.decision.verdict == "better"
    assert "B misses the own pass rate of 1 eval, such as z/guard" in ran.output
    assert "The config's gates are no part of the decision" in ran.output


def test_with_early_exit_an_evals_attempts_stop_at_a_pass_and_still_make_one_pair(tmp_path):
    make(tmp_path, new={"fail": EVEN}, options="runs=3, early_exit=True")
    run = niceeval.run(tmp_path, "old,new", until_decided=True, quiet=True)
    evals = ran_by(run, "new")
    assert (run.summary.exit_code, run.summary.unstarted) == (1, 0)
    assert len(run.attempts) == 2 * len(evals) + 2 * len(set(numbers(evals)) & set(EVEN))
    assert run.summary.decision.saved_attempts == 2 * (SIZE - len(evals))


def test_resume_with_a_smaller_margin_goes_only_to_the_next_decision(tmp_path):
    make(tmp_path)
    first = niceeval.run(tmp_path, "old,new", until_decided=True, margin=0.4, quiet=True).summary
    then = niceeval.run(tmp_path, resume=True, until_decided=True, margin=0.2, quiet=True).summary
    assert (then.run_id, then.decision.verdict, then.exit_code) == (first.run_id, "within_margin", 0)
    assert first.decision.pairs < then.decision.pairs <= then.finished / 2 < SIZE / 2


def test_repeats_make_one_pair_and_an_unknown_cost_is_not_zero(tmp_path):
    suite = make(tmp_path, new={"priced": False})
    ran, run = decide(suite, "--runs", 3, "--margin", 0.3, "--seed", 7, code=0)
    decision, evals = run.summary.decision, ran_by(run, "new")
    assert (decision.verdict, decision.saved_usd) == ("within_margin", None)
    assert evals == set(drawn_order(IDS, 7)[: len(evals)])
    assert len(run.attempts) == 6 * len(evals) < 6 * (decision.pairs + 3)
    assert "Their cost is unknown." in ran.stdout


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ({}, {"error": numbers(ORDER[:40:6])}, None),
        ({}, {"error": numbers(ORDER[:20])}, "could hide a drop"),
        ({}, {"error": EVERY}, "errors or missing results leave 0"),
        ({"error": EVERY}, {}, "errors or missing results leave 0"),
        ({}, {"skip": EVEN}, "B lacks 60"),
    ],
)
def test_missing_evidence_proves_nothing(tmp_path, old, new, why):
    make(tmp_path, old, new)
    run = niceeval.run(tmp_path, "old,new", until_decided=True, margin=0.2, quiet=True)
    decision = run.summary.decision
    if why:
        assert (run.summary.exit_code, decision.verdict) == (3, "incomplete")
        assert why in decision.conclusion
    else:
        # Without errors, 25 pairs are enough.
        assert (run.summary.exit_code, decision.verdict) == (0, "within_margin")
        assert decision.pairs > 50


def test_against_a_summary_file_that_is_then_deleted(tmp_path):
    suite = make(tmp_path, new={"fail": EVEN})
    base = niceeval.run(tmp_path, "old", quiet=True, json=tmp_path / "base.json")
    run = niceeval.run(tmp_path, "new", against=tmp_path / "base.json", quiet=True)
    decision = run.summary.decision
    assert (run.summary.exit_code, decision.baseline) == (1, f"{base.id}:old")
    assert len(run.attempts) + decision.saved_attempts == SIZE > 2 * len(run.attempts)
    assert compare(Side(base.summary), Side(run.summary)).conclusion == decision.conclusion
    (tmp_path / "base.json").unlink()
    shutil.rmtree(base.folder)
    suite.run("rescore", "--quiet", code=1)
    assert suite.latest.summary.decision == decision


def test_cached_results_are_free_pairs_and_a_sample_is_no_baseline(tmp_path):
    suite = make(tmp_path, new={"fail": EVEN})
    full = niceeval.run(tmp_path, "old", quiet=True)
    _, run = decide(suite, "--cached", code=1)
    old, new = (next(each for each in run.summary.experiments if each.id == name) for name in ("old", "new"))
    assert (old.statistics.reused, old.left_out) == (SIZE, None)
    assert run.summary.decision.saved_attempts == len(new.left_out) > SIZE / 2
    # Most evals have only the first of two attempts in the cache, and are left out all the same.
    _, run = decide(suite, "--cached", "--runs", 2, code=1)
    assert run.summary.unstarted == 0
    assert len(run.attempts) < SIZE * 1.5
    assert run.summary.experiments[0].statistics.reused
    found = json.loads(suite.run("compare", f"{full.id}:old", "old", "--json").stdout)
    assert found["b"]["runId"] != run.id


def test_a_spent_budget_is_no_verdict_and_resume_goes_on_to_the_decision(tmp_path):
    suite = make(tmp_path, new={"fail": EVEN})
    _, run = decide(suite, "--budget", 0.08, code=3)
    assert run.summary.decision.verdict == "incomplete"
    assert not any(each.left_out for each in run.summary.experiments)
    assert "--seed" in suite.run("exp", "--resume", "--until-decided", "--seed", 3, code=2).stderr
    suite.run("exp", "--resume", "--budget", 5, "--quiet", code=1)
    assert suite.latest.summary.decision.saved_attempts > SIZE


@pytest.mark.parametrize(("runs", "spare"), [(1, 0), (1, 7), (2, 1)])
def test_a_budget_pays_in_the_drawn_order_and_what_it_cuts_beyond_the_proof_voids_nothing(
    tmp_path, runs, spare
):
    make(tmp_path, new={"fail": EVERY, "slow": EVERY, "pause": 0.05}, options=f"runs={runs}")
    paid = 2 * 8 * runs + spare
    run = niceeval.run(
        tmp_path, "old,new", until_decided=True, budget=paid / 100, max_concurrency=16, quiet=True
    )
    deciding = {(side, name, n + 1) for name in ORDER[:8] for side in ("old", "new") for n in range(runs)}
    assert deciding <= {each.key for each in run.attempts}
    assert len(run.attempts) == paid
    assert (run.summary.exit_code, run.summary.decision.pairs, run.summary.problems) == (1, 8, [])


def test_unequal_terms_are_told_and_resume_does_not_swap_the_sides(tmp_path):
    make(tmp_path, old={"fail": EVERY}).experiment("runs=3, early_exit=True", "new")
    run = niceeval.run(tmp_path, "old,new", until_decided=True, quiet=True)
    assert run.summary.warnings == ["Early exit favours B: one pass in 3 attempts settles an eval."]
    with pytest.raises(niceeval.UsageError, match="has old as its baseline"):
        niceeval.run(tmp_path, "new,old", resume=True, until_decided=True)


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, 3)])
def test_a_stopped_run_resumes_to_the_same_decision(tmp_path, sampled, stop, code):
    suite = make(tmp_path, new={"fail": EVEN, "slow": numbers(ORDER[6:7]), "pause": 1.5}).evals(GUARD, "z")
    process = suite.start("exp", "old,new", "--until-decided")
    wait_for(
        lambda: any(len(path.read_text().splitlines()) > 12 for path in tmp_path.glob(".n*/*/attempts.jsonl"))
    )
    process.send_signal(stop)
    finish(process)
    assert suite.latest.summary.exit_code == code
    suite.run("exp", "--resume", "--quiet", code=1)
    assert suite.latest.summary.decision.pairs == sampled[0].latest.summary.decision.pairs


def test_when_one_adapter_is_down_the_other_is_not_paid_for(tmp_path):
    suite = make(tmp_path).experiment(name="new", agent="launch('false')")
    _, run = decide(suite, code=3)
    assert run.attempts == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"experiments": "new", "until_decided": True}, "takes two experiments"),
        ({"until_decided": True}, "takes two experiments"),
        ({"experiments": "old,few", "until_decided": True}, "few lacks 119 evals of old"),
        ({"experiments": "old,new", "against": "old"}, "--against takes one experiment"),
        ({"experiments": "new", "against": "few"}, None),
        ({"margin": 0.1}, "--margin is for"),
        ({"until_decided": True, "margin": 5}, "give 0.05"),
        ({"until_decided": True, "shard": "1/2"}, "cannot be sharded"),
        ({"against": "old", "failed": True}, "--failed picks failures"),
        ({"against": "old", "resume": True}, "Leave out --against"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(tmp_path, options, message):
    make(tmp_path).experiment("evals=['a/case/99']", "few")
    with pytest.raises(niceeval.UsageError if message else niceeval.results.ResultsError, match=message):
        niceeval.run(tmp_path, **options)
    assert not list(tmp_path.glob(".niceeval/*/run.json"))


def test_a_watch_refuses_it(sample):
    ran = sample.run("exp", "old,new", "--until-decided", "--watch", code=2)
    assert "--watch does not work with --until-decided" in ran.stderr


def test_the_manuals_example(tmp_path):
    suite = Suite.example("quickstart", tmp_path).write(pages.files("until-decided.md"))
    pages.check_commands("until-decided.md", suite)
    assert len(open_results(tmp_path).run_ids()) == 1
