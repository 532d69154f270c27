from niceeval.context import checks
from niceeval.context.calls import WantedCall
from niceeval.model.events import ActionCalled, ActionResult
from niceeval.model.turns import Exchange, OpenCalls, TurnRecord


def test_only_checks_on_the_status_are_unavailable_when_a_log_does_not_give_it():
    turns = [turn := Exchange(TurnRecord(turn=1, session="s1", text=""), OpenCalls())]
    turn.add(ActionCalled(call_id="1", name="sh", tool="shell"))
    turn.add(ActionResult(call_id="1", status="completed", status_unknown=True))

    def scores(name, **fields):
        wanted = WantedCall(name, fields)
        called = [checks.called(turns, wanted, n).score for n in (None, 1)]
        return [*called, checks.not_called(turns, wanted).score]

    assert scores("sh", status="completed") == scores("sh", status="failed") == [None, None, None]
    assert scores("sh") == [1, 1, 0]
    assert scores("other", status="failed") == [0, 0, 1]
    assert checks.no_failed_actions(turns).score is checks.no_failed_shell_commands(turns).score is None
