"""A check that no adapter can fail proves nothing, so each has a broken adapter that fails it."""

import pytest

from niceeval.conformance.case import load_cases
from tests.conformance.broken import SDK_BUGS, faulty, unexpected, with_sdk_bug

# For each general case, the fault of faulty_adapter.py that it must find, and words of the miss.
FAULTS = {
    "describe/identity": ("no_name", "name: expected some text, got nothing"),
    "describe/newer_runner": ("one_revision", "INVALID_ARGUMENT: unknown revision"),
    "attempt/whole": ("no_end", "the stream ended with neither"),
    "attempt/newer_runner": ("strict_lease", "must stay open until Teardown"),
    "attempt/older_runner": ("usage_on_the_lease", "a runner of revision 1 drops usage outside a turn"),
    "attempt/history": ("forgets_features", "ready.features: expected"),
    "send/unknown_attempt": ("any_attempt", 'expected "NOT_FOUND", got "OK"'),
    "send/after_teardown": ("remembers", 'expected "NOT_FOUND", got "OK"'),
    "send/one_at_a_time": ("overlaps", "overlapped: expected false, got true"),
    "send/big_message": ("small_messages", 'got "RESOURCE_EXHAUSTED"'),
    "send/cancel": ("no_cancel", "unknown turn"),
    "teardown/unknown_attempt": ("strict_teardown", 'expected "OK", got "NOT_FOUND"'),
    "teardown/twice": ("once", "step 3 (teardown): code"),
    "lease/closed": ("leaks", 'expected "NOT_FOUND", got "OK"'),
    "lease/broken": ("leaks", 'expected "NOT_FOUND", got "OK"'),
    "setup/max_concurrency": ("never_busy", 'expected "busy", got "ready"'),
    "serving/token": ("token_prefix", 'step 2 (describe): code: expected "UNAUTHENTICATED"'),
    "serving/health": ("no_health", 'got "UNIMPLEMENTED"'),
    "serving/stdin": ("ignores_stdin", "step 3 (exit): this had not finished"),
    "serving/drain": ("no_drain", "The adapter was ended by signal 15"),
}
# Breaches of the rules that hold for every message, whatever the case.
BREACHES = {
    "after_end": "but another followed",
    "end_and_failure": "but has both",
    "always_fails": "The adapter sent a Failure: no ",
    "no_status": "waiting or cancelled, but is 0",
    "unknown_status": "waiting or cancelled, but is 99",
    "waits_for_nothing": "must have an InputRequested",
    "cancels_itself": "only in answer to CancelTurn",
    "bad_data": "data_json must hold one JSON text",
    "bad_input": "input_json must hold one JSON text",
    "bad_manifest": "manifest_json must hold one JSON text",
    "no_call_status": "the status of action.result",
    "unknown_subagent_status": "the status of subagent.completed",
    "no_request_id": "must have an id",
    "negative_usage": "finite and not negative",
    "usage_as_deltas": "one entry for each model",
    "usage_twice": "but used both",
    "late_secret": "before its first use",
    "never_ready": "step 1 (open): this had not finished",
    "ready_twice": "must be answered once",
    "ready_after_busy": "`busy` must end the Setup stream",
    "short_lease": "must stay open until Teardown",
    "big_piece": "pieces of at most 1 MiB",
    "hangs": "step 2 (send): this had not finished",
    "crashes": "exited with code 7. Its last output:\n  | out of cheese",
}


def test_every_case_has_a_broken_adapter():
    assert sorted([*FAULTS, *SDK_BUGS]) == sorted(case.name for case in load_cases(scripted=True))


async def test_each_general_case_finds_its_fault():
    trials = [(faulty(fault), name, words) for name, (fault, words) in FAULTS.items()]
    assert await unexpected(trials) == []


@pytest.mark.slow
async def test_each_rule_for_messages_finds_its_breach():
    trials = [(faulty(fault), "attempt/whole", words) for fault, words in BREACHES.items()]
    trials.append((faulty("long_status"), "send/unknown_attempt", "under 1 KB"))
    trials.append((faulty("no_token"), "serving/token", "step 1 (describe): code"))
    assert await unexpected(trials) == []


@pytest.mark.slow
async def test_each_scripted_case_finds_its_bug(tmp_path):
    # runner/frozen takes minutes, so it waits with its like in tests/client/test_frozen.py.
    names = [name for name in SDK_BUGS if name != "runner/frozen"]
    trials = [(with_sdk_bug(name, tmp_path / name), name, SDK_BUGS[name]["miss"]) for name in names]
    assert await unexpected(trials, scripted=True) == []
