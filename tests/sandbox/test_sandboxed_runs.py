"""Sandboxes as evals see them: one run of suite/ on each isolating provider, through the command line."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.sandboxes import processes_with
from tests.support.suites import Suite
from tests.support.system import need

SUITE = Path(__file__).parent / "suite"
MUST_PASS = re.findall(r"@define_eval.*\nasync def (\w+)", (SUITE / "evals/box_eval.py").read_text())


@pytest.fixture(scope="module")
def boxed(isolated, own_folders, tmp_path_factory):
    need("busybox")
    provider, engine = isolated
    suite = Suite.scripted(shutil.copytree(SUITE, tmp_path_factory.mktemp("boxed"), dirs_exist_ok=True))
    suite.experiment(
        f"sandbox={provider}", agent='scripted(SCRIPTED_KIND="sandbox", SCRIPTED_TRACING="attempt")'
    )
    suite.config("telemetry=Telemetry(wait=0)")
    with own_folders(engine) as temporary:
        suite.run("exp", code=3)
        left = [
            *temporary.iterdir(),
            *processes_with(str(temporary)),
            *(engine.containers() if engine else ()),
        ]
    return SimpleNamespace(suite=suite, run=suite.latest, results=suite.results, left=left)


@pytest.mark.parametrize("name", MUST_PASS)
def test_an_eval_passes(boxed, name):
    result = boxed.results[f"box/{name}"]
    misses = [item for item in result.assertions if item.fails_attempt(strict=False)]
    assert (result.outcome, result.error, misses) == ("passed", None, [])


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("setup_fails", "eval", "setup failed: .*absent"),
        ("reads_through_a_link", "sandbox", "link"),
        ("forgets_await", "eval", r"run\(\) was never awaited"),
    ],
)
def test_an_eval_is_errored_with_the_cause(boxed, name, kind, cause):
    result = boxed.results[f"odd/{name}"]
    assert (result.outcome, result.error_kind) == ("errored", kind)
    assert re.search(cause, result.error)
    assert "root:" not in str(boxed.run.evidence(result))


def test_the_evals_commands_are_in_the_transcript(boxed):
    events = boxed.run.evidence(boxed.results["box/commands_and_files"]).events
    first = next(event for event in events if event.type == "command")
    assert (first.command[:5], first.exit_code, first.stdout) == ("sh -c", 3, "a b bytes\n")


def test_a_download_lands_beside_the_eval(boxed):
    assert (boxed.suite.root / "copy/a").read_text() == "a"


def test_spans_get_out_of_a_sandbox_that_has_no_network(boxed):
    trace = boxed.run.evidence(boxed.results["odd/exports_a_span"]).trace
    assert [(span.name, span.kind, span.turn) for span in trace] == [("native.call", "model", 1)]


def test_nothing_is_left(boxed):
    assert boxed.left == []


def test_a_rescore_replays_every_answer_also_in_a_copy_of_the_suite(boxed, tmp_path):
    copy = Suite(shutil.copytree(boxed.suite.root, tmp_path / "copy"))
    copy.run("rescore", code=3)

    def verdicts(results):
        return {
            name: (result.outcome, [item.outcome for item in result.assertions])
            for name, result in results.items()
            if name != "odd/downloads"
        }

    assert verdicts(copy.results) == verdicts(boxed.results)
    assert "never recorded" in copy.results["odd/downloads"].error
