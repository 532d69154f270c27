"""The converters against the real frameworks, offline, with a scripted model in the hosted one's place."""

import fcntl
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.offline import run_offline
from tests.support.system import REPO

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HERE = Path(__file__).parent / "frameworks"
VENV = REPO / ".tools" / "sdk-python-frameworks"
OSLO, ROME = 'weather{"city":"Oslo"}', 'weather{"city":"Rome"}'
ONE, TWO = 'refund{"order":1}', 'refund{"order":2}'
RESEARCH = 'research{"input":"look outside"}'
CONVERSATIONS = {
    "memory": ["hello", "recall"],
    "isolation": ["recall"],
    "tools": ["weather", "weather"],
    "approve": ["refund one", {"1": "approve"}, "hello"],
    "deny": ["refund one", {"1": "deny"}],
    "both at once": ["refund two", {"1": "approve", "2": "deny"}],
    "one by one": ["refund two", {"1": "deny"}, {"2": "approve"}],
    "delegate": ["delegate"],
}
APPROVALS = ("approve", "deny", "both at once", "one by one")


@pytest.fixture(scope="module")
def python():
    VENV.parent.mkdir(exist_ok=True)
    with open(f"{VENV}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, VENV], check=True)
        wanted = ["--compile-bytecode", "-r", HERE / "requirements.txt", "-e", REPO / "sdk_python"]
        subprocess.run([*uv, "pip", "install", "--python", VENV, *wanted], check=True)
    return VENV / "bin" / "python"


def talk(python, adapter, cases):
    argv = sys.executable, HERE / "talk.py", python, HERE / adapter
    done = run_offline(*argv, script=HERE / "script.py", env={"PYTHONPATH": REPO}, input=json.dumps(cases))
    assert done.returncode == 0, done.output
    said = json.loads(done.stdout)
    turns = [turn for conversation in said.values() for turn in conversation]
    assert sum(turn["tokens"] for turn in turns) == done.tokens.total, said
    assert sum(turn["requests"] for turn in turns) == len(done.requests)
    return said


def check_answers_and_tools(said):
    assert [turn["events"] for turn in said["memory"]] == [["say done"], ["say yes"]]
    assert said["isolation"][0]["events"] == ["say no"]
    for turn in said["tools"]:
        steps = [f"call {OSLO}", f"completed {OSLO}", "call explode{}", "failed explode{}", "say done"]
        assert (turn["events"], turn["requests"], turn["complete"]) == (steps, 3, True)


def check_approvals(said, *, together=True):
    for name, status, refunded in (("approve", "completed", [1]), ("deny", "rejected", [])):
        asked, answered, *later = said[name]
        assert (asked["status"], asked["events"]) == ("waiting", [f"call {ONE}", f"ask {ONE}"])
        assert (answered["status"], answered["events"]) == ("completed", [f"{status} {ONE}", "say done"])
        assert (asked["refunded"], answered["refunded"], answered["requests"]) == ([], refunded, 1)
        assert all(turn["events"] == ["say done"] for turn in later)
    for name, allowed, denied in (("both at once", ONE, TWO), ("one by one", TWO, ONE)):
        asks = sorted(line for line in said[name][0]["events"] if line.startswith("ask"))
        assert asks == ([f"ask {ONE}", f"ask {TWO}"] if together else [f"ask {ONE}"])
        if name == "both at once" and not together:
            continue
        steps = [line for turn in said[name] for line in turn["events"] if not line.startswith("ask")]
        calls = [f"call {call}" for call in (OSLO, ONE, TWO)]
        results = [f"completed {OSLO}", f"completed {allowed}", f"rejected {denied}"]
        assert sorted(steps) == sorted([*calls, *results, "say done"])
    assert [line for line in said["one by one"][1]["events"] if line.startswith("ask")] == [f"ask {TWO}"]
    assert [order for turn in said["one by one"] for order in turn["refunded"]] == [2]
    assert all(turn["complete"] for name in APPROVALS for turn in said[name])


def of(said, variant):
    return {name.split("/")[1]: turns for name, turns in said.items() if name.startswith(f"{variant}/")}


@pytest.fixture(scope="module")
def langgraph(python):
    cases = {
        f"{graph}/{name}": ({"graph": graph}, turns)
        for graph in ("plain", "responses", "subgraph", "middleware", "per_call")
        for name, turns in CONVERSATIONS.items()
        if name in APPROVALS or graph not in ("middleware", "per_call")
    }
    cases["breakpoint"] = {"graph": "breakpoint"}, ["refund one", {"": "continue"}]
    for gate in ("gate", "deaf gate"):
        cases[gate] = {"graph": gate}, ["refund one", {"1": "deny"}]
    cases["hidden"] = {"graph": "hidden"}, ["hello", "hello"]
    cases["loop"] = {"graph": "plain"}, ["loop"]
    return talk(python, "langgraph_adapter.py", cases)


@pytest.mark.parametrize("graph", ["plain", "responses", "subgraph"])
def test_langgraph_answers_tools_and_nested_agents(langgraph, graph):
    said = of(langgraph, graph)
    check_answers_and_tools(said)
    nested = [f"  call {ROME}", f"  completed {ROME}", "  say done"]
    assert said["delegate"][0]["events"] == [f"call {RESEARCH}", *nested, f"completed {RESEARCH}", "say done"]


@pytest.mark.parametrize("graph", ["plain", "responses", "subgraph", "middleware", "per_call"])
def test_langgraph_approvals(langgraph, graph):
    # A ToolNode stops at its first interrupt, so it asks one question a turn.
    check_approvals(of(langgraph, graph), together=graph in ("middleware", "per_call"))


def test_langgraph_calls_a_denied_call_rejected_only_if_it_did_not_run(langgraph):
    assert (langgraph["gate"][1]["events"], langgraph["gate"][1]["refunded"]) == ([f"rejected {ONE}"], [])
    deaf = langgraph["deaf gate"][1]
    assert (deaf["events"], deaf["refunded"]) == ([f"completed {ONE}"], [1])


def test_langgraph_breakpoints_hidden_work_and_endless_loops(langgraph):
    assert [(turn["status"], turn["refunded"]) for turn in langgraph["breakpoint"]] == [
        ("waiting", []),
        ("completed", [1]),
    ]
    for turn in langgraph["hidden"]:
        assert (turn["events"], turn["requests"]) == (["say by hand"], 1)
        assert turn["lost"] == "the tool weather ran, but no message calls it"
    assert langgraph["loop"][0]["status"] == "failed"


@pytest.fixture(scope="module")
def agents(python):
    conversations = CONVERSATIONS | {"handoff": ["hand over", "hello"], "structured": ["structured"]}
    cases = {
        f"{mode}/{name}": ({"mode": mode}, turns)
        for mode in ("streamed", "whole", "chat")
        for name, turns in conversations.items()
    }
    return talk(python, "agents_adapter.py", cases | {"loop": ({"mode": "streamed"}, ["loop"])})


@pytest.mark.parametrize("mode", ["streamed", "whole", "chat"])
def test_openai_agents(agents, mode):
    said = of(agents, mode)
    check_answers_and_tools(said)
    check_approvals(said)
    call = "transfer_to_billing{}"
    steps = [f"call {call}", "subagent Billing", "subagent_completed", f"completed {call}", "say done"]
    assert [turn["events"] for turn in said["handoff"]] == [steps, ["say done"]]
    assert json.loads(said["structured"][0]["data"]) == {"city": "Oslo"}
    [delegated] = said["delegate"]
    assert "subagent Researcher" in delegated["events"]
    assert (delegated["complete"], delegated["requests"]) == (False, 4)


def test_openai_agents_that_run_out_of_turns_fail_the_turn(agents):
    assert (agents["loop"][0]["status"], agents["loop"][0]["events"][-1]) == ("failed", "error")
