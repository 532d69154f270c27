"""What `--resume`, `--cached` and `--failed` make of a history, and of files that change."""

import json

import pytest

import niceeval
from niceeval.model import UsageError
from niceeval.results import open_results
from tests.support.suites import wait_for

ADAPTER = """
    import asyncio, os, pathlib
    from niceeval_sdk import Turn, define_agent, events, serve
    HERE = pathlib.Path(__file__).parent

    async def send(input, ctx):
        with open(HERE / "calls.txt", "a") as calls:
            print(input.text, file=calls)
        (HERE / "work").mkdir(exist_ok=True)
        (HERE / "work" / f"{input.text}.py").write_text("x = 1")
        if os.environ.get("HANG") == input.text:
            await asyncio.sleep(999)
        ctx.report_usage(input_tokens=1, output_tokens=1, cost_usd=1)
        bad = input.text in os.environ.get("BAD", "")
        return Turn(events=[events.message("bad" if bad else (HERE / "prompt.md").read_text())])

    serve(define_agent(name="a", version="1", send=send))
"""


@pytest.fixture
def shop(suite):
    suite.write({"adapter.py": ADAPTER, "prompt.md": "good", "want.txt": "good"})
    return suite.experiment("max_concurrency=1", agent="launch('../adapter.py')").evals("""
        import pathlib
        ROOT = pathlib.Path(__file__).parents[1]

        @define_eval(cases=[{"id": n} for n in range(4)])
        async def e(t, case):
            await t.send(str(case["id"]))
            t.message_includes((ROOT / "want.txt").read_text())
    """)


def run(suite, *selection, **options):
    return niceeval.run(suite.root, *selection, quiet=True, **options)


def fresh(stored):
    return [each.id[-1] for each in stored.attempts if not each.reused_from]


def test_a_kill_shows_in_every_total_and_only_edits_prevent_the_resume(shop):
    shop.write({"calls.txt": "older\n"})
    with shop.start("exp", env={"HANG": "2"}) as process:
        wait_for((shop.root / "work/2.py").exists)
        process.kill()
    killed = shop.latest
    assert (killed.lost, killed.summary.lost) == ([("local", "a/e/2", 1)], 1)
    assert "≥$2.00" in shop.run("show").stdout
    shop.run("rescore", "--json", "again.json", code=3)
    assert json.loads((shop.root / "again.json").read_text())["lost"] == 1

    for name in ("prompt.md", "want.txt"):
        shop.write({name: "other"})
        with pytest.raises(UsageError, match=f"have changed: {name}\\. "):
            run(shop, resume=True)
        shop.write({name: "good"})
    run(shop, "local", "a/e/0")
    assert "≥$4.00" in shop.run("exp", "--resume", "local", code=0).stdout
    done = open_results(shop.root).run(killed.id)
    assert [row["cost_complete"] for row in done.attempt_rows()] == [True, True, False, True]
    assert (done.summary.lost, done.summary.cost_covers) == (0, 3)
    assert not (done.folder / "begun.jsonl").exists()


def test_resume_takes_a_name_and_notices_other_code(shop):
    first, second = run(shop, budget=1), run(shop, budget=1)
    assert (
        f"passed in {first.id}" in shop.run("exp", "local", "--resume", first.id[-6:], "--dry", code=0).stdout
    )
    assert "No run" in shop.run("exp", "--resume=local", code=2).stderr
    assert run(shop, resume=first.id, budget=9).summary.cost_covers == 4
    file = second.folder / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"codeDigest": "other"}))
    with pytest.raises(UsageError, match=f"{second.id} cannot be resumed, since niceeval itself"):
        run(shop, resume=True)


def test_cached_sees_an_adapters_prompt_and_not_its_output(shop):
    run(shop)
    assert fresh(run(shop.write({"notes.md": "x"}), cached=True)) == []
    changed = run(shop.write({"prompt.md": "worse"}), cached=True)
    assert (len(fresh(changed)), changed.summary.failed) == (4, 4)


def test_failed_remembers_each_eval_and_its_draws_are_never_cached(shop, monkeypatch):
    monkeypatch.setenv("BAD", "012")
    run(shop)
    monkeypatch.delenv("BAD")
    run(shop, "local", "a/e/0")
    assert fresh(run(shop, failed=True)) == ["1", "2"]
    assert [each.outcome[0] for each in run(shop, cached=True).attempts] == [*"pffp"]


def test_an_older_pass_never_replaces_a_damaged_failure(shop, monkeypatch):
    run(shop)
    monkeypatch.setenv("BAD", "03")
    failed = run(shop)
    (failed.folder_of(failed.attempts[0]) / "events.json").unlink()
    lines = failed.folder / "attempts.jsonl"
    lines.write_bytes(lines.read_bytes()[:-200])
    assert open_results(shop.root).run().summary.lost == 1
    again = run(shop, cached=True)
    assert (fresh(again), again.summary.failed) == (["0", "3"], 2)


def test_cached_sees_a_file_outside_the_suite_and_one_that_a_helper_keeps(suite, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("shared") / "want.txt").write_text("good")
    memo = f"import functools\n@functools.cache\ndef word():\n    return open('{outside}').read()"
    suite.write({"memo.py": memo}).evals("""
        import memo

        @define_eval(cases=[{"id": 1}, {"id": 2}])
        async def e(t, case):
            t.check(memo.word(), equals("good"))
    """)
    run(suite)
    assert fresh(run(suite, cached=True)) == []
    outside.write_text("bad")
    assert run(suite, cached=True).summary.failed == 2
