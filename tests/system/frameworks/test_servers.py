"""The real frameworks with a history, and on a server's quirks. The evals are in edges/."""

import json

import pytest

from tests.system.frameworks.example import EDGES, copy_example, niceeval

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return copy_example(tmp_path_factory.mktemp("servers"), EDGES)


@pytest.fixture(scope="module")
def ran(suite):
    return niceeval(suite, "exp", "servers", "--max-concurrency", "8")


def attempts(suite, name):
    return {each.experiment[8:]: each for each in suite.latest.attempts if each.id == f"servers/{name}"}


@pytest.mark.parametrize(
    ("name", "refusing"),
    [
        ("history", []),
        ("system", ["use-chat"]),
        ("thoughts", []),
        ("one_id", ["openai-agents", "openai-agents-js"]),
        ("cut", []),
    ],
)
def test_the_eval_passes_unless_the_framework_refuses(suite, ran, name, refusing):
    found = attempts(suite, name)
    missed = {app: (each.error, each.assertions) for app, each in found.items() if each.outcome != "passed"}
    assert (sorted(missed), len(found) >= 6) == (refusing, True), missed


def test_a_system_message_is_added_to_the_application_s_own(suite, ran):
    asked = [each["conversation"] for each in ran.requests]
    systems = [each["system"] for each in asked if each["messages"][-1]["text"] == "Who am I?"]
    assert ["bicycle" in system and "is a member" in system for system in systems] == [True] * 5
    assert "allowSystemInMessages" in attempts(suite, "system")["use-chat"].error


def test_the_model_gets_the_history_once_and_in_order(suite, ran):
    asked = [each["conversation"] for each in ran.requests]
    last = [each for each in asked if each["messages"][-1]["text"] == "Second of two"]
    assert len(last) == len(attempts(suite, "history"))
    for conversation in last:
        first, calls, results, answer, prompt, _, _ = conversation["messages"]
        assert [each["text"] for each in (first, answer, prompt)] == [
            "I am Ada. Look at my orders.",
            "You bought a saddle.",
            "First of two",
        ]
        assert [(call["name"], call["input"]) for call in calls["calls"]] == [
            ("find_order", {"order": 1042}),
            ("retired_tool", {}),
        ]
        found, broke = (result["output"] for result in results["results"])
        assert (json.loads(found), "It broke." in broke) == ({"item": "saddle"}, True)


@pytest.mark.parametrize(("name", "retries"), [("busy", 1), ("quota", 0)])
def test_a_rate_limit_is_retried_and_a_spent_quota_is_not(suite, ran, name, retries):
    # The AI SDK hides an error's text from the page.
    found = {app: each for app, each in attempts(suite, name).items() if app != "use-chat"}
    made = {app: (each.outcome, len(each.retried)) for app, each in found.items()}
    assert made == dict.fromkeys(found, ("errored", retries)), [each.error for each in found.values()]
