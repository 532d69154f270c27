import json

import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from niceeval.cli.compare import command
from niceeval.model import UsageError
from tests.support.stored import attempt, attempts, store_run

GOOD, FLAWED = "P " * 14, "F " * 7 + "P " * 7
OLD, NEW = "20260301T090000000Z-aaaaaa", "20260302T093000000Z-bbbbbb"


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    spend = {"tokens": 1000, "estimated_cost_usd": 0.25, "duration_ms": 2000}
    store_run(tmp_path, OLD, attempts(GOOD, **spend) + attempts(GOOD, experiment="ollama/qwen:8b"))
    store_run(tmp_path, NEW, attempts(FLAWED, **spend | {"estimated_cost_usd": 0.1}))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*args):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, args, catch_exceptions=False, env={"COLUMNS": "80"})


def sides(*args):
    found = json.loads(run(*args, "--json").stdout)
    return [(found[side]["runId"], found[side]["experiment"]) for side in "ab"]


def test_the_terminal_report():
    done = run(f"{OLD}:local", "local")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.exit_code == 1
    assert {
        f"A local, run {OLD}",
        "pass rate 100% 50% -50 points -73.6 to -13.9 14",
        "cost each $0.25 $0.10 -$0.15 -$0.15 to -$0.15 14",
        "Worse in B: 7 evals",
        "e0 1/1 → 0/1",
    } <= set(lines)
    assert lines[-1] == "B is worse than A, by 50 points."


@pytest.mark.parametrize("form", [[], ["--json"], ["--markdown"]])
def test_exit_codes_hold_in_every_form(suite, form):
    store_run(suite, "short", attempts("P P", experiment="short"))
    assert run("aaaaaa:local", "ollama/qwen:8b", *form).exit_code == 0
    assert run("aaaaaa:local", "local", *form).exit_code == 1
    assert run("aaaaaa:local", "local", "--max-drop", "0.4", *form).exit_code == 0
    assert run("local", "short", *form).exit_code == 3


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("local", (NEW, "local")),
        ("latest", (NEW, "local")),
        ("ollama/qwen:8b", (OLD, "ollama/qwen:8b")),
        ("aaaaaa:ollama/qwen:8b", (OLD, "ollama/qwen:8b")),
        (OLD, (OLD, "local")),
        (f".niceeval/{OLD}", (OLD, "local")),
        (f".niceeval/{OLD}/summary.json", (OLD, "local")),
        (f".niceeval/{OLD}/summary.json:ollama/qwen:8b", (OLD, "ollama/qwen:8b")),
    ],
)
def test_ways_to_name_a_side(name, expected):
    assert sides(name, "local") == [expected, (NEW, "local")]


def test_summary_files_need_no_suite(suite, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    files = [str(suite / ".niceeval" / run_id / "summary.json") for run_id in (OLD, NEW)]
    assert run(*files).exit_code == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["locl", "local"], "Experiments with results: local, ollama/qwen:8b"),
        ([OLD, OLD], f"Name one, as {OLD}:local"),
        (["latest:other", "local"], "has no experiment other. It has: local"),
        (["base.json", "local"], "There is no file base.json"),
        ([f".niceeval/{OLD}/run.json", "local"], "is not a summary"),
        (["local", "local", "--max-drop", "5"], "give 0.05"),
        (["local", "local", "--json", "--markdown"], "Give one of them"),
    ],
)
def test_mistakes_are_named(args, message):
    with pytest.raises(UsageError, match=message):
        run(*args)


def test_an_earlier_run_never_stands_in_for_a_damaged_one(suite):
    (suite / ".niceeval" / NEW / "run.json").write_text("{")
    with pytest.raises(UsageError, match=f"damaged.*give {OLD}:local"):
        run(f"{OLD}:local", "local")


def test_a_side_held_against_itself_and_a_damaged_run_are_pointed_out(suite):
    with (suite / ".niceeval" / NEW / "attempts.jsonl").open("a") as lines:
        lines.write('{"id": "torn')
    output = run("local", "local").stdout
    assert "A and B are the same results" in output
    assert "B's run: Lines of attempts.jsonl that cannot be read: 1." in output


@pytest.mark.parametrize(
    "name", ["a|b", r"a\|b", "``x`", "<img src=x> @team [a](b) **c**", "[/red] \x1b[2J\n# h"]
)
def test_names_stay_text(suite, name):
    for experiment, outcome in (("x", "passed"), ("y", "failed")):
        store_run(suite, experiment, [attempt(name, outcome, experiment=experiment, metrics={name: 1})])
    shown = name.replace("\x1b", r"\x1b").replace("\n", r"\n")
    assert f"  {shown}  1/1" in run("x", "y").stdout
    blocks = MarkdownIt().enable("table").parse(run("x", "y", "--markdown").stdout)
    spans = [span for block in blocks for span in block.children or ()]
    assert [span.content for span in spans if span.type == "code_inline"].count(shown) == 2
    assert {span.type for span in spans} <= {"text", "code_inline", "strong_open", "strong_close"}


def test_markdown_fits_a_comment_however_large_the_suite(suite):
    for experiment, outcome in (("x", "passed"), ("y", "failed")):
        names = [f"{n}{'w' * 240}" for n in range(400)]
        store_run(
            suite, experiment, [attempt(n, outcome, experiment=experiment, metrics={n: 1}) for n in names]
        )
    output = run("x", "y", "--markdown").stdout
    assert len(output) < 65_536
    assert "and 380 more, which --json lists" in output
