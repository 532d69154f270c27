"""The converters, on transcripts of the real agents and on lines that those runs do not produce."""

from collections import Counter

import pytest

from niceeval.agents.converters import AgentBroke, ClaudeCode, tools
from niceeval.agents.converters.base import api_error
from niceeval_sdk import Retryable
from tests.agents.transcripts import NAMES, play, steps

AGENTS = ["claude_code", "codex", "codex-scripts", "bub", "pi", "opencode", "gemini"]


def calls(*turns):
    """Each call with its result's fields. Codex's scripts only wrap other calls."""
    events = [event for turn in turns for event in turn.events]
    results = {event["callId"]: event for event in events if event["type"] == "action.result"}
    called = [event for event in events if event["type"] == "action.called" and event["name"] != "exec"]
    return [call | results.get(call["callId"], {"status": "pending"}) for call in called]


def total(usage):
    names = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
    return [sum(entry.get(name, 0) for entry in usage) for name in names]


def sent(agent, requests):
    each = [100, 20, 30, 10] if agent == "claude_code" else [110, 20, 30, 0]
    return [requests * count for count in each]


@pytest.mark.parametrize("agent", AGENTS)
def test_one_job_reads_the_same_from_every_agent(agent):
    (first, used), (second, used_next) = play(f"{agent}.work")
    assert sorted((c["tool"], *c["targets"], c["status"], c.get("code")) for c in calls(first)) == [
        ("file_write", "hello.txt", "completed", None),
        ("shell", "echo fast", "completed", 0),
        ("shell", "echo oops >&2; exit 3", "failed", 3),
        ("shell", "sleep 0.3; echo slow", "completed", 0),
    ]
    assert [(c["targets"], c["output"].strip()) for c in calls(second)] == [(["cat hello.txt"], "hello")]
    assert [e["text"] for e in first.events if e["type"] == "message"] == ["On it.", "Done, after 1 job."]
    assert [e["text"] for e in first.events if e["type"] == "thinking"] == ["Plan it."]
    assert (total(used), total(used_next)) == (sent(agent, 4), sent(agent, 2))
    assert {(turn.status, turn.coverage) for turn in (first, second)} == {("completed", "complete")}


@pytest.mark.parametrize("agent", AGENTS)
def test_skills_unknown_tools_and_subagents(agent):
    [(turn, _)] = play(f"{agent}.everything")
    found = calls(turn)
    assert ["tidy"] in [call["targets"] for call in found if call["tool"] == "load_skill"]
    assert [call["name"] for call in found if call["status"] == "failed"] == ["no_such_tool"]
    refused = [call["targets"] for call in found if call["status"] == "rejected"]
    assert refused == [["rm -rf nothing-here"]] * (agent == "codex")
    if agent not in ("codex", "pi"):
        [task] = [call for call in found if call["tool"] == "agent_task"]
        [inner] = [call for call in found if call["targets"] == ["touch child.txt; echo from-child"]]
        assert inner["parentCallId"] == task["callId"]
        ends = [(e["callId"], e["status"]) for e in turn.events if e["type"] == "subagent.completed"]
        assert ends == [(task["callId"], "completed")]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_401_is_no_verdict(agent):
    [(error, usage)] = play(f"{agent}.bad_key")
    assert (type(error), "HTTP 401" in str(error), usage) == (AgentBroke, True, [])


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("compaction")])
def test_compaction_is_reported_once(name):
    assert Counter(event["type"] for turn, _ in play(name) for event in turn.events)["compaction"] == 1


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("out_of_turns")])
def test_running_out_of_turns_is_the_agents_failure(name):
    assert [turn.status for turn, _ in play(name)] == ["failed"]


@pytest.mark.parametrize(
    ("name", "statuses"),
    [("approvals.deny_then_approve", ["rejected", "completed"]), ("acp.converse", ["completed", "rejected"])],
)
def test_a_call_waits_for_its_answer(name, statuses):
    turns = [turn for turn, _ in play(name)][:3]
    assert [turn.status for turn in turns] == ["waiting", "waiting", "completed"]
    assert [call["status"] for call in calls(turns[0])] == ["pending"]
    assert [call["status"] for call in calls(*turns)] == statuses


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_stdout_alone_is_not_complete(agent):
    stdout = [step for step in steps(f"{agent}.work") if not any(step[2:])]
    assert [turn.coverage for turn, _ in play(f"{agent}.work", stdout)] == ["partial", "partial"]


def test_opencode_without_a_subagents_export_is_not_complete():
    kept = [step for step in steps("opencode.everything") if step == ["end"] or "messages" not in step[1]]
    [(turn, _)] = play("opencode.everything", kept)
    assert (turn.coverage, turn.coverage_note) == ("partial", "a subagent's calls and tokens are missing")


def test_a_script_that_could_hide_a_call_is_not_complete():
    changed = steps("codex-scripts.work")
    payloads = [step[1].get("payload", {}) for step in changed if step[0] == "feed"]
    script = next(payload for payload in payloads if payload.get("type") == "custom_tool_call")
    script["input"] = f"try {{ {script['input']} }} catch {{}}"
    assert [turn.coverage for turn, _ in play("codex-scripts.work", changed)] == ["partial", "complete"]


def test_a_request_without_counts_is_unknown_and_not_free():
    converter = ClaudeCode()
    usage = {"input_tokens": 0, "output_tokens": 0}
    converter.feed({"type": "assistant", "message": {"id": "1", "model": "m", "usage": usage, "content": []}})
    converter.feed({"type": "result", "subtype": "success", "is_error": False})
    assert converter.usage == [{"requests": 1}]


@pytest.mark.parametrize(
    ("message", "status", "kind"),
    [
        ("Overloaded", 529, Retryable),
        ("unexpected status 503 Service Unavailable", None, Retryable),
        ("Error code: 429 - slow down", None, Retryable),
        ("Connection error.", None, Retryable),
        ("unexpected status 401 Unauthorized: cannot connect you", None, AgentBroke),
        ("no such model", 404, AgentBroke),
        ("Prompt is too long", None, AgentBroke),
    ],
)
def test_only_a_passing_fault_is_retried(message, status, kind):
    assert type(api_error(message, status)) is kind


@pytest.mark.parametrize(
    ("name", "input", "kind"),
    [
        ("Edit", {"file_path": "a.py"}, ("file_edit", ["a.py"])),
        ("apply_patch", "*** Add File: a\n*** Update File: b\n", ("file_edit", ["a", "b"])),
        ("web_fetch", {"prompt": "Read https://example.com/a."}, ("web_fetch", ["https://example.com/a"])),
        ("Skill", {"skill": "greeter:greet"}, ("load_skill", ["greeter:greet", "greet"])),
        ("mcp__disk__read", {"path": "a"}, ("unknown", [])),
        ("Bash", "not an object", ("shell", [])),
    ],
)
def test_canonical_tools_and_targets(name, input, kind):
    assert tools.classify(name, input) == kind


@pytest.mark.parametrize(
    ("command", "skills"),
    [
        ("sed -n 1,99p ~/.agents/skills/tidy/SKILL.md", ["tidy"]),
        ("ls ~/.agents/skills/tidy/SKILL.md", []),
        ("cat draft > skills/tidy/SKILL.md", []),
    ],
)
def test_only_reading_a_skill_loads_it(command, skills):
    assert tools.skills_read("shell", [command]) == skills
