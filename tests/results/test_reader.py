"""Whatever is on disk, the reader gives results, a notice or a ResultsError, and damage is never a pass."""

import contextlib
import io
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from niceeval.model import Assertion, Evidence, Usage
from niceeval.model.events import ActionCalled, Message
from niceeval.results import ResultsError, Run, Side, compare, find_sides, open_results, read_summary
from niceeval.results.redact import redact_attempt
from niceeval.results.secrets import Secrets
from niceeval.results.store import RunStore
from niceeval.terminal.comparison import comparison_markdown, comparison_text
from niceeval.terminal.table import closing_table
from tests.support.stored import START, attempts, store_run

FIRST = "local/e0/a1"


def failing_run(suite, run_id="r1"):
    results = attempts(
        "PF PP",
        tokens=10,
        estimated_cost_usd=0.5,
        judge_usage=Usage(input_tokens=3),
        judge_cost_usd=0.1,
        duration_ms=5,
        started_at=START,
        score=1,
        max_score=2,
        metrics={"steps": 2},
        assertions=[Assertion(name="tone", severity="soft", outcome="passed", score=0.5)],
    )
    folder = store_run(suite, run_id, results)
    events = [
        Message(text="hi", time=START),
        ActionCalled(call_id="c", name="ls", input={"a": 1}, time=START),
    ]
    evidence = Evidence(events=events, o11y={"totalTurns": 1}, artifacts={"shot.png": bytearray(b"x")})
    with contextlib.closing(RunStore(folder)) as store:
        store.write_files(FIRST, redact_attempt(results[0], evidence, Secrets())[1])
        store.write("sources.json", {"evals/a_eval.py": "pass"})
    return folder


@pytest.fixture
def folder(tmp_path):
    return failing_run(tmp_path)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def use(summary):
    """Everything that is done with a summary."""
    console = Console(file=io.StringIO(), width=80)
    summary.model_dump_json()
    console.print(closing_table(summary, 80))
    for item in summary.experiments:
        found = compare(Side(summary, item.id), Side(summary, item.id))
        found.model_dump_json()
        console.print(comparison_text(found), comparison_markdown(found), markup=False)


def read_everything(folder):
    """The run's exit code, or None if it is refused."""
    results = open_results(folder.parent.parent)
    list(results.attempt_rows()), list(results.assertion_rows()), list(results.metric_rows())
    for action in (
        lambda: results.find("e0"),
        lambda: results.run().sources,
        lambda: compare(*find_sides(results, "local", str(folder / "summary.json"))).model_dump_json(),
        lambda: read_summary(folder / "summary.json").model_dump_json(),
    ):
        with contextlib.suppress(ResultsError):
            action()
    try:
        run = results.run()
    except ResultsError:
        return None
    assert all(isinstance(notice, str) for notice in run.notices)
    use(run.summary)
    for attempt in run.attempts:
        run.artifacts(attempt)
        with contextlib.suppress(ResultsError):
            run.evidence(attempt)
    return run.summary.exit_code


def test_a_whole_run(folder):
    run = Run(folder)
    assert (read_everything(folder), run.notices, len(run.attempts)) == (1, [], 4)
    assert run.summary == read_summary(folder / "summary.json")
    assert [path.name for path in run.artifacts(run.attempts[0])] == ["shot.png"]


FILES = [
    "run.json",
    "attempts.jsonl",
    "summary.json",
    "sources.json",
    f"{FIRST}/events.json",
    f"{FIRST}/o11y.json",
]
GONE = object()
ABSURD = [
    GONE,
    None,
    True,
    0,
    -1,
    10**12,
    10**400,
    1e308,
    -1e308,
    float("nan"),
    float("inf"),
    0.5,
    [],
    {},
    [[]],
]
ABSURD += [
    "",
    "x" * 5000,
    "\x00",
    "\ud800",
    "../..",
    "[/b]",
    "0001-01-01T00:00:00",
    json.loads("[" * 300 + "]" * 300),
]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@settings(max_examples=200)
@given(st.sampled_from(FILES[:3] * 2 + FILES), st.integers(0, 10_000), st.sampled_from(ABSURD))
def test_any_value_may_be_absurd(name, place, value):
    with tempfile.TemporaryDirectory() as suite:
        folder = failing_run(Path(suite))
        documents = [json.loads(line) for line in (folder / name).read_text().splitlines()]
        found = list(places(documents))
        box, key = found[place % len(found)]
        if value is GONE:
            del box[key]
        else:
            box[key] = value
        (folder / name).write_text("".join(json.dumps(document) + "\n" for document in documents))
        # A lower bar is a plan like any other.
        assert read_everything(folder) != 0 or (key == "passRate" and value in (0, 0.5))


@settings(max_examples=80)
@given(st.sampled_from(FILES), st.floats(0, 1), st.integers(0, 3000), st.binary(max_size=8))
def test_any_file_may_be_torn(name, where, length, junk):
    with tempfile.TemporaryDirectory() as suite:
        folder = failing_run(Path(suite))
        data = (folder / name).read_bytes()
        start = int(where * len(data))
        (folder / name).write_bytes(data[:start] + junk + data[start + length :])
        assert read_everything(folder) != 0


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "instead", [lambda _: None, Path.touch, Path.mkdir, os.mkfifo, lambda path: path.symlink_to(path)]
)
def test_any_file_may_be_missing_or_something_else(folder, name, instead):
    (folder / name).unlink()
    instead(folder / name)
    needed = name in ("run.json", "attempts.jsonl")
    assert read_everything(folder) in ((None, 3) if needed else (1,))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"runs": 10**12}, "runs is 1000000000000"),
        ({"runs": 0}, "runs is 0"),
        ({"runs": 1_500_000}, "more than 2,000,000 attempts"),
        ({"passRate": -1}, "between 0 and 1"),
        ({"evals": ["e1", "e1"]}, "an eval twice"),
        ({"runs": "many"}, r"at plan\.0\.runs"),
    ],
)
def test_a_plan_that_cannot_be_is_refused(folder, change, message):
    edit(folder / "run.json", lambda run: run["plan"][0].update(change))
    with pytest.raises(ResultsError, match=rf"run\.json is damaged.*{message}"):
        Run(folder)


def test_a_plan_that_leaves_out_stored_attempts_has_no_verdict(folder):
    edit(folder / "run.json", lambda run: run["plan"][0].update(runs=1))
    run = Run(folder)
    assert (run.summary.exit_code, run.notices) == (
        3,
        ["run.json does not list 2 attempts that the run stored."],
    )


def test_a_torn_last_line_costs_only_that_attempt(folder):
    path = folder / "attempts.jsonl"
    path.write_bytes(path.read_bytes()[:-20])
    edit(folder / "run.json", lambda run: run.update(completedAt=None))
    run = Run(folder)
    assert (len(run.attempts), run.summary.unstarted, run.summary.exit_code) == (3, 1, 3)
    assert run.notices == [
        "It was killed before it finished.",
        "Lines of attempts.jsonl that cannot be read: 1.",
    ]


def test_unknown_fields_and_event_types_are_skipped(folder):
    before = Run(folder).summary
    edit(folder / "run.json", lambda run: run.update(novel={"a": 1}))
    edit(folder / FIRST / "events.json", lambda events: events.insert(1, {"type": "hologram", "text": 3}))
    lines = folder / "attempts.jsonl"
    lines.write_text(lines.read_text().replace('"outcome"', '"novel":1,"outcome"'))
    run = Run(folder)
    assert (run.summary, run.notices) == (before, [])
    assert [event.type for event in run.evidence(run.attempts[0]).events] == ["message", "action.called"]


def test_a_newer_format_is_refused_by_name_and_hides_no_other_run(tmp_path, folder):
    newer = failing_run(tmp_path, "r2")
    for name in ("run.json", "summary.json"):
        edit(newer / name, lambda content: content.update(formatVersion=2))
    results = open_results(tmp_path)
    assert [run.id for run in results] == ["r1"]
    assert "formatVersion 2" in results.unreadable["r2"]
    for action in (results.run, lambda: read_summary(newer / "summary.json")):
        with pytest.raises(ResultsError, match=r"formatVersion 2.*Upgrade"):
            action()


def test_the_latest_run_does_not_fall_back_when_its_plan_is_lost(tmp_path, folder):
    (failing_run(tmp_path, "r2") / "run.json").unlink()
    with pytest.raises(ResultsError, match=r"r2/run\.json is missing"):
        open_results(tmp_path).run()


def test_links_out_of_a_run_are_not_followed(tmp_path, folder):
    outside = tmp_path / "outside.json"
    outside.write_text('{"secret": 1}')
    for name in ("agent-setup.json", "artifacts/link"):
        (folder / FIRST / name).symlink_to(outside)
    run = Run(folder)
    assert [path.name for path in run.artifacts(run.attempts[0])] == ["shot.png"]
    with pytest.raises(ResultsError, match="leads out of the run"):
        run.evidence(run.attempts[0])


@pytest.mark.parametrize("name", ["", "\x00", "x" * 5000, "../..", "/", "latest/", "r1/nothing", "*"])
def test_any_name_finds_something_or_is_refused(tmp_path, folder, name):
    results = open_results(tmp_path)
    with contextlib.suppress(ResultsError):
        assert results.find(name)[0].id == "r1"
    with pytest.raises(ResultsError):
        find_sides(results, name, "local")


def test_a_summary_needs_no_more_than_its_results(folder):
    whole = read_summary(folder / "summary.json")
    edit(folder / "summary.json", lambda summary: summary.pop("experiments"))
    assert read_summary(folder / "summary.json") == whole


def test_a_summary_that_lost_a_result_is_refused(folder):
    edit(folder / "summary.json", lambda summary: summary["results"].pop(1))
    with pytest.raises(ResultsError, match="counts do not match"):
        read_summary(folder / "summary.json")
