"""Tells what an agent did from what only echoes the end of its attempt."""

from __future__ import annotations

from niceeval.model import AgentEvent, Exchange


def echoes_teardown(event: AgentEvent, turns: list[Exchange]) -> bool:
    """Whether an event during Teardown only says that a request which nobody answered was given up.

    That is an error, or the refusal or failure of the call that waited. Anything else is the agent's doing.
    """
    latest = {turn.record.session: turn for turn in turns}
    for session, turn in latest.items():
        if turn.record.status != "waiting" or event.session not in (None, session):
            continue
        if event.type == "error":
            return True
        if event.type == "action.result" and (calls := turn.open_calls.tools.get(event.call_id)):
            asked = {each.request.action for each in turn.events if each.type == "input.requested"}
            return event.status == "rejected" or (event.status == "failed" and calls[-1].name in asked)
    return False
