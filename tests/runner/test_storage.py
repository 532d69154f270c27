import json
import shutil
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval.model.runs import FORMAT_VERSION
from niceeval.results import Run, read_summary
from niceeval.results.layout import escape
from niceeval.results.secrets import Secrets
from niceeval.results.store import RunStore

FORMATS = Path(__file__).parent / "formats"


def test_what_a_run_stores(suite):
    suite.experiment("model='m'").evals("""
        @define_eval
        async def e(t):
            shell = call("Bash", {"c": "ls"}, "out", tool="shell", targets=["ls"])
            read = call("Read", id="c2", tool="file_read", targets=["a.txt"])
            raw = do("attach", name="../raw", text="x")
            await t.send(script(shell, read, say("hi"), usage(requests=2), raw))
            t.called_tool("shell")
    """)
    suite.run("exp", "--json", "out/summary.json", code=0)
    folder = suite.latest.folder

    def read(name):
        return json.loads((folder / name).read_text())

    summary = read("summary.json")
    assert summary == json.loads((suite.root / "out/summary.json").read_text())
    assert summary == json.loads(suite.run("show", "--json", code=0).stdout)
    assert (summary["format"], summary["formatVersion"], summary["estimatedCostUSD"]) == (
        "niceeval.results",
        1,
        None,
    )
    counts = {
        "inputTokens": 10,
        "outputTokens": 5,
        "cacheReadTokens": 0,
        "cacheWriteTokens": 0,
        "requests": 2,
    }
    wanted = {
        "id": "a/e",
        "experiment": "local",
        "agent": "scripted",
        "model": "m",
        "attempt": 1,
        "usage": counts,
    }
    wanted |= {
        "outcome": "passed",
        "error": None,
        "score": None,
        "metrics": {},
        "artifactsDir": "local/a/e/a1",
    }
    assert wanted.items() <= summary["results"][0].items()
    events = read("local/a/e/a1/events.json")
    assert [(each["type"], each["turn"]) for each in events[:2]] == [("message", 1), ("action.called", 1)]
    assert {"callId": "c1", "tool": "shell", "targets": ["ls"]}.items() <= events[1].items()
    o11y = read("local/a/e/a1/o11y.json")
    assert (o11y["toolCalls"], o11y["filesRead"]) == ({"shell": 1, "file_read": 1}, ["a.txt"])
    assert read("sources.json") == {"evals/a_eval.py": (suite.root / "evals/a_eval.py").read_text()}
    assert [unquote(file.name) for file in (folder / "local/a/e/a1/artifacts").iterdir()] == ["../raw"]
    assert not (folder / "local/a/e/a1/diff.json").exists()


def test_runs_that_start_together_get_a_folder_each(tmp_path):
    stores = [RunStore.create(tmp_path) for _ in range(50)]
    assert len({store.folder for store in stores}) == 50
    for store in stores:
        store.close()


def test_a_huge_value_is_judged_whole_and_stored_cut(suite):
    suite.evals("""
        @define_eval
        async def e(t):
            await t.send(script(do("big", bytes=50_000_000)))
            t.called_tool("big", output=lambda text: len(text) == 50_000_000)
    """).run("exp", code=0)
    run = suite.latest
    event = run.evidence(run.attempts[0]).events[-1]
    assert event.cut and len(event.output) < 1_100_000
    assert len(suite.run("show", "a/e", code=0).stdout) < 3000
    suite.run("rescore", code=3)
    assert "masked or cut" in suite.latest.attempts[0].error


def test_hostile_text_stays_text(suite):
    suite.evals(r"""
        NASTY = "a\x00b\x1b[31m]]></script>[bold]\ud800\r"

        @define_eval
        async def e(t):
            await t.send(script(say(NASTY), call(NASTY, NASTY)))
            t.log(NASTY)
            t.metric(NASTY, 1, NASTY)
            with t.group(NASTY):
                t.called_tool("other").label(NASTY)
            assert False, NASTY

        @define_eval
        async def raises(t):
            raise ValueError(NASTY)

        @define_eval
        async def skips(t):
            t.skip(NASTY)
    """)
    outputs = [
        suite.run("exp", "--junit", "junit.xml", code=3),
        *(suite.run("show", name, code=0) for name in suite.results),
    ]
    for ran in outputs:
        assert r"a\x00b\x1b[31m]]></script>[bold]" in ran.stdout
        assert "\x1b" not in ran.output and "\0" not in ran.output and not ran.stderr
    assert "</script>" in ElementTree.parse(suite.root / "junit.xml").find(".//failure").text


def test_secrets_are_masked_everywhere(suite):
    secrets = {"MY_API_KEY": "sk-from-the-environment", "TOLD": 'told "by" the adapter'}
    suite.experiment(agent="launch('../adapter.py')").write(
        {
            "adapter.py": """
            import os
            from niceeval_sdk import Turn, define_agent, events, serve

            TOKEN = os.environ["NICEEVAL_TOKEN"]

            async def send(input, ctx):
                ctx.mask(os.environ["TOLD"])
                text = " ".join([os.environ["MY_API_KEY"], os.environ["TOLD"], TOKEN])
                open("../token", "w").write(TOKEN)
                print(text)
                ctx.log(text)
                ctx.attach("raw", text)
                ctx.emit(events.message(text), events.action_called("c", "a", {text: [text]}))
                if input.text == "throw":
                    raise ValueError(text)
                return Turn(data=text)

            serve(define_agent(name="leaky", send=send))
        """
        }
    ).evals("""
        @define_eval
        async def e(t):
            await t.send("hi")
            t.check(t.reply, includes("sk-from")).label("seen whole")
            t.check(t.reply, equals("other"))
            await t.send("throw")
    """)
    ran = suite.run("exp", "--junit", ".niceeval/junit.xml", env=secrets, code=3)
    stored = "".join(file.read_text() for file in (suite.root / ".niceeval").rglob("*") if file.is_file())
    for part in ("the-environment", "the adapter\\", 'by" the', (suite.root / "token").read_text()):
        assert part not in stored + ran.output
    assert "[masked] [masked] [masked]" in ran.output and "raise ValueError(text)" in ran.output
    assert suite.latest.attempts[0].assertions[0].outcome == "passed"


def test_odd_ids_are_stored_apart_inside_the_run(suite):
    ids = ["日本", "中国", "../x", "..", "a b", "a%20b", "run.json"]
    suite.evals(
        f"@define_eval(cases=[dict(id=n) for n in {ids}])\nasync def e(t, c):\n    await t.send(c['id'])"
    )
    suite.run("exp", code=0)
    run = suite.latest
    assert [run.evidence(each).events[0].text for each in run.attempts] == ids
    assert all(run.folder in (run.folder / each.artifacts_dir).resolve().parents for each in run.attempts)


@given(st.text())
def test_a_folder_name_turns_back_into_its_id(text):
    name = escape(text)
    assert "/" not in name and "\0" not in name and not name.startswith(".")
    assert unquote(name) == (text or "%")


@given(
    st.text(st.characters(codec="utf-8"), min_size=9).filter(lambda s: s == s.strip()), st.text(), st.text()
)
def test_a_secret_never_survives_masking(secret, before, after):
    assert secret not in Secrets([secret]).mask(before + secret + after).replace("[masked]", "\ud800")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_run_of_each_format_opens_whole(version, suite):
    (folder,) = (FORMATS / f"v{version}").iterdir()
    run = Run(folder)
    assert (run.notices, run.info.format_version) == ([], version)
    assert run.attempts == read_summary(folder / "summary.json").results
    assert {each.outcome for each in run.attempts} == {"passed", "failed", "errored", "skipped"}
    for attempt in run.attempts:
        evidence = run.evidence(attempt)
        for name, items in (("events", evidence.events), ("diff", evidence.diff), ("trace", evidence.trace)):
            file = run.folder_of(attempt) / f"{name}.json"
            assert len(items) == (len(json.loads(file.read_text())) if file.exists() else 0)
    shutil.copytree(folder, suite.root / ".niceeval" / folder.name)
    assert "→ Bash" in suite.run("show", "a/rich", code=0).stdout
    suite.write(run.sources).run("rescore", code=3)
    assert [each.outcome for each in suite.latest.attempts] == [each.outcome for each in run.attempts]
