"""The runner against a server that uses none of the SDKs."""

from pathlib import Path

ADAPTER = Path(__file__).with_name("bare_adapter.py")
BROKEN = {
    "no end": "stopped with no TurnEnd or Failure",
    "after the end": "went on after its end",
    "no status": "unknown status 0",
    "newer status": "unknown status 99",
    "unasked cancel": "which nobody asked for",
    "waits for nothing": "with no input request",
    "bad json": "input_json is not JSON",
    "nan": "NaN is not JSON",
    "deep": "nested more than 100 deep",
    "negative usage": "input_tokens = -1",
    "status": "DATA_LOSS: disk on fire",
    "newer event": "an event that this niceeval does not know",
    "newer coverage": "may have lost events",
}
FINE = ("fine", "flood", "just deep enough", "lone surrogate", "endless logs")


def prepare(suite, texts, options="", env=None):
    suite.experiment(options, agent=f"launch({str(ADAPTER)!r}, env={env or {}})")
    return suite.evals(f"""
        @define_eval(cases=[{{"id": text}} for text in {list(texts)}])
        async def e(t, case):
            await t.send(case["id"])
            t.not_called_tool("b")
    """)


def test_each_breach_errors_its_own_attempt_and_no_other(suite):
    prepare(suite, [*BROKEN, *FINE]).run("exp", code=3)
    run, results = suite.latest, {name.removeprefix("a/e/"): each for name, each in suite.results.items()}
    for text, message in BROKEN.items():
        assert (results[text].outcome, message in results[text].error) == ("errored", True), results[text]
    assert [results[text].outcome for text in FINE] == ["passed"] * len(FINE)
    assert run.evidence(results["no end"]).events[-1].text == "hello"
    assert run.evidence(results["lone surrogate"]).events[-1].input == "\ufffd"
    assert run.evidence(results["just deep enough"]).events[-1].input
    logs = run.evidence(results["endless logs"]).logs
    assert (len(logs), logs[-1].text) == (2000, "4999")
    assert sum(file.stat().st_size for file in (run.folder / "_adapters").iterdir()) < 3 << 20


def test_a_crash_costs_only_the_attempt_in_flight(suite):
    prepare(suite, ["crash", "fine"], "max_concurrency=1").run("exp", code=3)
    crashed, after = suite.latest.attempts
    assert "exited with code 7" in crashed.error and "dying now" in crashed.error
    assert (crashed.retried, crashed.cost_complete, after.outcome) == ((), False, "passed")
    assert suite.latest.evidence(crashed).events[-1].text == "hello"


def test_a_failed_teardown_is_only_a_warning(suite):
    ran = prepare(suite, ["fine"], env={"BAD_TEARDOWN": "1"}).run("exp", code=0)
    assert "Teardown failed: could not tidy up" in ran.output
