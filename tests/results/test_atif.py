"""`niceeval export --atif`, and reading trajectories back."""

import json
import shutil

import pytest

from niceeval import UsageError, load_conversations
from tests.support.suites import Suite

EVALS = """
    @define_eval
    async def work(t):
        await t.send(script(
            emit("thinking", text="Look first."), say("Looking."),
            call("Bash", {"command": "ls"}, "a.txt", tool="shell"),
            call("Grep", "needle", {"hits": 0}, status="failed", id="c2"),
            emit("subagent.called", callId="s1", name="reader"),
            call("Read", {"path": "a.txt"}, "hello", id="c3", parentCallId="s1"),
            emit("subagent.completed", callId="s1", status="completed", output="It says hello."),
            emit("compaction", reason="auto"), say("Done."),
            usage(100, 20, cacheReadTokens=50, cacheWriteTokens=7, costUSD=0.25), end(coverage="complete"),
        ))
        await t.send(script(call("Rm", status=None, id="c4"), ask(), usage(costUSD=0.5), end("waiting")))

    @define_eval
    async def sessions(t):
        await t.send(script(emit("action.result", callId="x", status="completed"), end(coverage="partial")))
        history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
        await t.new_session(history=history).send("again")

    @define_eval
    async def silent(t):
        t.check(1, equals(1))
"""


def export(root):
    suite = Suite.scripted(root).evals(EVALS)
    suite.run("exp")
    return suite, suite.run("export", "--atif", "out", code=0)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export(tmp_path_factory.mktemp("atif"))


def read(suite, name):
    return json.loads((suite.root / "out/local/a" / name).read_text())


def test_events_become_steps(exported):
    suite, ran = exported
    assert "Wrote 3 trajectories to out. Attempts that sent no turn, and have none: 1." in ran.stdout
    found = read(suite, "work/a1/trajectory.json")
    step = found["steps"][1]
    assert (step["reasoning_content"], step["message"]) == ("Look first.", "Looking.")
    assert step["tool_calls"][0]["arguments"] == {"command": "ls"}
    assert found["steps"][2]["observation"]["results"] == [
        {"source_call_id": "c2", "content": '{"hits": 0}', "extra": {"status": "failed"}}
    ]
    (subagent,) = found["subagent_trajectories"]
    assert subagent["steps"][0]["tool_calls"][0]["function_name"] == "Read"
    assert found["steps"][3]["observation"]["results"][0]["subagent_trajectory_ref"] == [
        {"trajectory_id": subagent["trajectory_id"]}
    ]
    assert found["final_metrics"] == {
        "total_prompt_tokens": 167,
        "total_completion_tokens": 25,
        "total_cached_tokens": 50,
        "total_cost_usd": 0.75,
        "total_steps": len(found["steps"]),
    }


def test_unknown_usage_is_left_out_and_history_is_marked(exported):
    found = read(exported[0], "sessions/a1/trajectory-2.json")
    assert found["final_metrics"] == {"total_steps": 4}
    assert [step.get("is_copied_context") for step in found["steps"]] == [True, True, None, None]


def test_an_export_can_be_graded(exported, tmp_path):
    suite = Suite.scripted(tmp_path).experiment(agent="None")
    suite.evals(f"""
        @define_eval(cases=load_conversations({str(exported[0].root / "out")!r}))
        async def again(t, case):
            await t.replay(case)
            t.called_tool("Bash").soft()
            t.called_tool("Grep", status="failed").soft()
            t.called_tool("Read").soft()
    """).run("exp")
    results = suite.results
    work = results["a/again/local/a/work/a1"]
    assert [each.outcome for each in work.assertions] == ["passed"] * 3
    assert work.usage.model_dump(by_alias=False, exclude={"requests"}) == {
        "input_tokens": 110,
        "output_tokens": 25,
        "cache_read_tokens": 50,
        "cache_write_tokens": 7,
    }
    assert (work.estimated_cost_usd, work.usage_complete) == (0.75, True)
    # What the adapter called partial is still partial.
    partial = suite.latest.evidence(results["a/again/local/a/sessions/a1"])
    assert [turn.coverage for turn in partial.turns] == ["partial"]


def test_lost_evidence_is_not_exported_as_an_empty_conversation(exported, tmp_path):
    suite = Suite(shutil.copytree(exported[0].root, tmp_path / "copy"))
    (suite.latest.folder / "local/a/work/a1/events.json").unlink()
    ran = suite.run("export", "--atif", "other", code=3)
    assert "work/a1 was left out: its events.json is missing" in ran.stderr
    assert "Wrote 2 trajectories" in ran.stdout


def load(tmp_path, *steps, **fields):
    numbered = [
        {"step_id": n, **step} for n, step in enumerate(({"source": "user", "message": "Go"}, *steps), 1)
    ]
    (file := tmp_path / "t.json").write_text(
        json.dumps({"schema_version": "ATIF-v1.6", "steps": numbered, **fields})
    )
    return load_conversations(file)[0]


def keys(*ids):
    return [{"tool_call_id": id, "function_name": "type", "arguments": {"keys": id}} for id in ids]


def test_one_screen_answers_all_the_commands_of_its_step(tmp_path):
    step = {"source": "agent", "tool_calls": keys("a", "b"), "observation": {"results": [{"content": "$"}]}}
    (turn,) = load(tmp_path, step).turns
    results = [(e.call_id, e.output, e.status_unknown) for e in turn.events if e.type == "action.result"]
    assert (results, turn.missing) == ([("a", "$", True), ("b", "$", True)], "")


def test_steps_in_other_files_are_missing_evidence(tmp_path):
    result = {"source_call_id": "a", "subagent_trajectory_ref": [{"trajectory_path": "sub.json"}]}
    step = {"source": "agent", "tool_calls": keys("a"), "observation": {"results": [result]}}
    assert load(tmp_path, step).turns[0].missing == "a subagent's steps are in another file"
    continued = load(tmp_path, {"source": "agent", "message": "Hm"}, continued_trajectory_ref="next.json")
    assert continued.turns[0].missing == "the trajectory goes on in next.json"


def test_a_malformed_step_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"t\.json, line 1: .* steps\.1\.source: Input should be"):
        load(tmp_path, {"source": "robot"})
