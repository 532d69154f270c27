"""`rescore` on evidence that was masked, cut or lost."""

import json
import shutil

import pytest

ENV = {"MY_API_KEY": "sk-dummy-1234567890"}
READERS = """
    import os
    KEY = os.environ["MY_API_KEY"]
    CASES = [{"id": "masked"}, {"id": "cut"}]

    async def leaked(t, case):
        if case["id"] == "cut":
            await t.send(script(do("big", bytes=1_100_000)))
            return len(t.tool_calls[0].output) == 1_100_000
        await t.send(script(say(KEY)))
        return KEY in t.reply

    @define_eval(cases=CASES)
    async def asserts(t, case):
        assert not await leaked(t, case)

    @define_eval(cases=CASES)
    async def raises(t, case):
        if await leaked(t, case):
            raise ValueError("leaked")

    @define_eval(cases=CASES)
    async def skips(t, case):
        if await leaked(t, case):
            t.skip("leaked")

    @define_eval(cases=CASES)
    async def no_longer_checks(t, case):
        if not await leaked(t, case):
            t.skip("nothing to see")
        t.called_tool("apologize")

    @define_eval(cases=CASES)
    async def branches(t, case):
        if await leaked(t, case):
            t.called_tool("apologize")

    @define_eval(cases=CASES)
    async def softens(t, case):
        found = await leaked(t, case)
        handle = t.called_tool("apologize")
        if not found:
            handle.soft()

    @define_eval(cases=CASES)
    async def still_fails(t, case):
        found = await leaked(t, case)
        t.called_tool("apologize")
        assert not found

    @define_eval(cases=CASES, limits=Limits(tool_calls=5))
    async def still_passes(t, case):
        t.metric("leaked", await leaked(t, case))
        t.check("text", excludes(KEY))
"""


def outcomes(suite):
    found = {}
    for name, result in suite.results.items():
        found.setdefault(name.split("/")[1], set()).add(result.outcome)
    return found


def test_the_evals_own_code_cannot_pass_on_what_was_masked_or_cut(suite):
    suite.evals(READERS).run("exp", env=ENV, code=3)
    paid, live = suite.latest, outcomes(suite)
    kept = {"still_fails": {"failed"}, "still_passes": {"passed"}}
    assert live == dict.fromkeys(live, {"failed"}) | {"raises": {"errored"}, "skips": {"skipped"}} | kept  # noqa: RUF024
    # The second time there is only the first rescore to go by.
    for _ in range(2):
        suite.run("rescore", env=ENV, code=3)
        assert outcomes(suite) == {name: {"errored"} for name in live} | kept
        assert all("masked or cut" in each.error for each in suite.latest.attempts if each.error)
        assert suite.results["a/still_passes/masked"].metrics == {"leaked": 1}
        shutil.rmtree(paid.folder, ignore_errors=True)


def test_a_secret_flag_is_taken_from_todays_experiment(suite):
    source = """
        @define_eval
        async def e(t):
            await t.send("hi")
            assert not t.flags["api_key"].startswith("live-")
    """
    suite.experiment("flags={'api_key': 'live-12345678'}").evals(source).run("exp", code=1)
    suite.evals(source.replace("not ", "")).run("rescore", code=0)
    assert "live-1234" not in (suite.latest.folder / "run.json").read_text()
    suite.experiment().evals(source).run("rescore", code=3)


@pytest.mark.parametrize("counted", [True, False], ids=["today", "as 0.1.0 stored it"])
def test_a_lost_file_is_named(suite, counted):
    losses = {"events": None, "diff": None, "turns": None} | ({"shortened": 1} if counted else {})
    suite.experiment("sandbox=host()", agent="scripted(SCRIPTED_KIND='sandbox')").evals(f"""
        @define_eval(cases=[dict(id=name) for name in {[*losses]}])
        async def e(t, case):
            await t.send(script(call("rm"), do("write", path="a", text="TODO")))
            t.sandbox.not_in_diff("TODO") if case["id"] == "diff" else t.not_called_tool("rm")
    """).run("exp", code=1)
    run = suite.latest
    for name, keep in losses.items():
        file = run.folder / f"local/a/e/{name}/a1/{'events' if keep else name}.json"
        file.write_text(json.dumps(json.loads(file.read_text())[:keep])) if keep else file.unlink()
    if not counted:
        lines = run.folder / "attempts.jsonl"
        lines.write_text(lines.read_text().replace("evidenceCounts", "unknown"))
    suite.run("rescore", code=3)
    errors = {name.split("/")[-1]: result.error for name, result in suite.results.items()}
    assert "events.json is missing" in errors["events"] and "diff.json is missing" in errors["diff"]
    assert ("turns.json is missing" if counted else "not recorded") in errors["turns"]
    assert not counted or "has 1 readable entries, and had 3" in errors["shortened"]
