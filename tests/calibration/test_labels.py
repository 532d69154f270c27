"""Which verdict a label is on, what a note keeps, and what the pass rates cover."""

import pytest

from niceeval.calibration.report import Calibration, finding_of
from niceeval.calibration.samples import groups_of_run
from niceeval.calibration.text import lines_of
from niceeval.model import Assertion, Evidence, JudgeCall, JudgeQuestion
from niceeval.results import open_results
from tests.support.stored import START, attempt, attempts, store_run
from tests.view.writing import store_evidence


def judge(label=None, model="small", threshold=None, material="hi", outcome="passed"):
    question = JudgeQuestion(kind="closed_qa", criterion="Polite?", prompt="", material=material)
    assertion = Assertion(name="judge.closed_qa(Polite?)", outcome=outcome, label=label, threshold=threshold)
    return assertion, JudgeCall(question=question, model=model)


def judged(judges, *place, **fields):
    assertions = [each.model_copy(update={"judge_call": at}) for at, (each, _) in enumerate(judges)]
    return attempt(*place, assertions=assertions, started_at=START, **fields)


def stored(folder, run_id, judges):
    """A run of the one attempt, as a rescore leaves it, with its labels."""
    result = judged(judges)
    evidence = Evidence(judge_calls=[call for _, call in judges])
    store_evidence(store_run(folder, run_id, [result]), result, evidence)
    return result, open_results(folder).labels(run_id)


def notes(labels):
    return [[label.note for label in each.labels] for each in labels.verdicts() if each.assertion is not None]


A, B = judge("a"), judge("b", "large")
LOW, HIGH = judge(threshold=0.5), judge(threshold=0.9, outcome="failed")
EDITS = {
    "two thresholds, reordered": ([LOW, HIGH], [HIGH, LOW], ["1", "0"]),
    "two models, reordered": ([judge(), judge(model="large")], [judge(model="large"), judge()], ["1", "0"]),
    "two names, reordered": ([A, judge("b")], [judge("b"), A], ["1", "0"]),
    "the very same twice": ([A, A], [A, A], ["0", "1"]),
    "one of two removed": ([A, B], [A], ["0"]),
    "one of two unavailable": ([A, B], [A, judge("b", "large", outcome="unavailable")], ["0"]),
    "one of two has another model": ([A, B], [B, judge("a", "large")], ["1", "0"]),
    "both renamed": ([A, B], [judge("d", "large"), judge("c")], ["1", "0"]),
    "a second added": ([A], [B, A], ["", "0"]),
    "another model and name": ([A], [B], ["0"]),
    "the default threshold written out": ([judge()], [LOW], ["0"]),
    "another threshold": ([LOW], [HIGH], [""]),
    "other material": ([A], [judge("a", material="bye")], [""]),
}


@pytest.mark.parametrize(("before", "after", "expected"), EDITS.values(), ids=EDITS)
def test_a_label_is_on_one_verdict_and_follows_it(tmp_path, before, after, expected):
    result, labels = stored(tmp_path, "r1", before)
    for at in range(len(before)):
        labels.add(result, at, right=True, note=str(at))
    assert notes(labels) == [[str(at)] for at in range(len(before))]
    assert all(row["right"] for row in labels.rows()) and labels.left_behind() == 0
    assert notes(stored(tmp_path, "r2", after)[1]) == [[*each] for each in expected]


def test_a_label_is_taken_back_from_its_own_judge_in_every_run(tmp_path):
    result, labels = stored(tmp_path, "r1", [A, B])
    labels.add(result, 0, right=True)
    labels.add(result, 1, right=False)
    assert stored(tmp_path, "r2", [A])[1].left_behind() == 1
    result, labels = stored(tmp_path, "r3", [B, A])
    labels.add(result, 0, right=None)
    assert [row["assertion"] for row in open_results(tmp_path).labels("r1").rows()] == [0]
    assert open_results(tmp_path).labels("r2").left_behind() == 0


def test_a_secret_of_the_suite_is_not_stored(tmp_path):
    key = "sk-Abc123Def456Ghi789Jkl"
    (tmp_path / ".env").write_text(f"MY_API_KEY={key}\n")
    result, labels = stored(tmp_path, "r1", [])
    assert labels.add(result, right=True, note=f"key {key}", by=key).note == "key [masked]"
    assert key not in (tmp_path / ".niceeval/labels.jsonl").read_text()


def calibrated(folder):
    """Labels every verdict right, and returns the run's own statistics, the findings and their text."""
    run, labels = open_results(folder).run(), open_results(folder).labels()
    for each in [*labels.verdicts()]:
        labels.add(each.attempt, each.assertion, right=True)
    found = [finding_of(group) for group in groups_of_run(run, labels)]
    text = "\n".join(lines_of(Calibration(run_id=run.id, findings=found)))
    return run.summary.experiments[0].statistics, found, text


@pytest.mark.parametrize("pattern", ["P P P P E E E E E E", "PPE FEE PFS EEE", "F E", "P F"])
def test_whole_attempts_have_the_runs_rate_and_errors_do_not_pass(tmp_path, pattern):
    store_run(tmp_path, "r1", attempts(pattern))
    own, [found], text = calibrated(tmp_path)
    assert (found.judged_pass_rate.value, found.judged_pass_rate.interval) == (own.pass_rate, own.interval)
    assert found.corrected_pass_rate.value == pytest.approx(own.pass_rate)
    assert (found.errored, "counted as not passed" in text) == (pattern.count("E"), "E" in pattern)


def test_early_exit_has_the_runs_rate_and_no_correction(tmp_path):
    store_run(tmp_path, "r1", attempts("P P FFP FFP"), early_exit=True)
    _, [found], text = calibrated(tmp_path)
    assert (found.judged_pass_rate.value, found.corrected_pass_rate) == (1, None)
    assert "unknown: early exit" in text


def test_a_judges_rate_says_what_it_leaves_out(tmp_path):
    # It has the name of the block of whole attempts, and must not be mixed into it.
    gave, silent = judge("attempts"), judge("attempts", outcome="unavailable")
    results = [judged([gave], "e0"), judged([silent], "e1"), attempt("e2", "errored"), attempt("e3")]
    store_evidence(store_run(tmp_path, "r1", results), results[0], Evidence(judge_calls=[gave[1]]))
    _, [whole, found], text = calibrated(tmp_path)
    assert (whole.verdicts, found.verdicts, found.left_out) == (3, 1, 2)
    assert "of its 1 verdict only" in text and "left out    2 attempts" in text
