import io

import pytest
from rich.cells import cell_len
from rich.console import Console

from niceeval.model import Assertion, Usage
from niceeval.terminal.figures import dollars, duration, number, percent, tokens
from niceeval.terminal.table import closing_table
from tests.support.stored import attempt, attempts, summary_of

UNKNOWN = {"usage_complete": False, "cost_complete": False}


def table(results, width=80, **plan):
    console = Console(file=io.StringIO(), width=width, force_terminal=False)
    console.print(closing_table(summary_of(results, **plan), width))
    return console.file.getvalue()


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("show", "expected"),
    [
        (duration, {0: "0ms", 0.2: "<1ms", 999.6: "1.0s", 2184: "2.2s", 59_970: "1m00s", 7_380_000: "2h03m"}),
        (tokens, {0: "0", 0.2: "<1", 999: "999", 14_540: "14.5k", 999_990: "1.0M", 2.5e9: "2.5B"}),
        (dollars, {0: "$0.00", 0.00001: "<$0.0001", 0.0123: "$0.0123", 0.5: "$0.50", 1234.5: "$1,234.50"}),
        (percent, {0: "0%", 0.0001: "<0.1%", 2 / 3: "66.7%", 0.9999: ">99.9%", 1: "100%"}),
        (number, {0: "0", 0.12345: "0.123", -2.5: "-2.5", 1234.5: "1,234", 1e20: "1e+20"}),
    ],
)
def test_figures(show, expected):
    assert {value: show(value) for value in expected} == expected
    assert show(None) == "unknown"


def test_a_row_has_quality_beside_time_tokens_and_cost():
    lines = words(table(attempts("P P P F", tokens=1500, estimated_cost_usd=0.25, duration_ms=2000)))
    assert lines == [
        "experiment passed pass rate 95% CI time each tokens cost",
        "local 3/4 75% 29–97% 2.0s 6.0k $1.00",
        "",
        "attempts 3 passed, 1 failed",
        "per attempt 2.0s median, 2.0s p95, 1.5k tokens, $0.25",
        "value 3 passes per dollar",
    ]


def test_unknown_spend_is_never_zero():
    text = table(attempts("P P", **UNKNOWN))
    assert words(text)[1].endswith("unknown unknown")
    assert "$" not in text


def test_partly_known_spend_is_a_lower_bound_with_what_it_covers():
    lines = words(table([attempt("a", tokens=100, estimated_cost_usd=0.5), attempt("b", **UNKNOWN)]))
    assert lines[1].endswith("≥100 ≥$0.50")
    assert "cost is known in full for 1 of 2 attempts" in lines
    assert "value 2 passes per dollar (covers 1 of 2)" in lines


def test_a_lower_bound_of_nothing_is_unknown():
    text = table([attempt("a", tokens=0, estimated_cost_usd=0), attempt("b", **UNKNOWN)])
    assert words(text)[1].endswith("unknown unknown")


def test_judges_and_reuse_are_told_apart():
    judged = {"judge_usage": Usage(input_tokens=50), "judge_cost_usd": 7, "estimated_cost_usd": 1}
    text = table([attempt(reused_from="earlier", **judged)])
    assert words(text)[1].endswith("$1.00")
    assert "judges tokens 50, cost $7.00, apart from the agent's" in words(text)
    assert "1 attempt from an earlier run" in text
    assert "cost ≥$7.00" in table([attempt(judge_cost_complete=False, **judged)])


def test_repeats_and_why_they_are_withheld():
    assert {"repeats pass@3 100%, pass^3 50%", "flaky e1 2/3"} <= set(words(table(attempts("PPP PFP"))))
    assert "pass@3 and pass^3 are withheld: an eval has only 1 attempt" in table(attempts("PPP P"))
    assert "withheld" in table(attempts("FP P"), early_exit=True)


def test_errors_skips_and_unstarted_attempts_show_beside_the_rate():
    assert "attempts 1 passed, 1 errored, 1 skipped, 1 never started" in words(table(attempts("PE S-")))
    assert words(table(attempts("S")))[1].startswith("local 0/0 - - -")


def test_scores_and_metrics_say_what_they_cover():
    judge = Assertion(name="judge.rubric", outcome="unavailable", judge_call=0)
    first = attempt("a", score=1, max_score=4, metrics={"steps": 3}, metric_units={"steps": "calls"})
    assert {
        "score 1 of 4 (covers 1 of 2)",
        "metrics steps: 3 calls (covers 1 of 2)",
        "scores judge.rubric: unknown (covers 0 of 1)",
    } <= set(words(table([first, attempt("b", assertions=[judge])])))


def test_names_stay_text():
    name = "[bold]x[/] :smile: \x1b[2J\n::error::"
    text = table([attempt(experiment=name, metrics={name: 1}, metric_units={name: "\x07"})], width=200)
    assert text.count(r"[bold]x[/] :smile: \x1b[2J\n::error::") == 2
    assert "\x1b" not in text and "\x07" not in text


@pytest.mark.parametrize("width", [80, 120])
def test_long_ids_and_large_figures_fit_and_stay_whole(width):
    names = ["models/claude-sonnet-4-6/with-the-long-system-prompt", "模型/甲"]
    big = {"tokens": 987_654, "estimated_cost_usd": 3.21, "duration_ms": 754_000, "cost_complete": False}
    text = table([each for name in names for each in attempts("PPF " * 700, experiment=name, **big)], width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert all(name in text for name in names)
    assert text.count("1,400/2,100") == text.count("≥$6,741.00") == 2
    assert "and 692 more" in text
