"""How a turn is headed in a printed transcript."""

from niceeval.model import TurnRecord
from niceeval.terminal.transcript import _turn


def test_a_lost_turn_has_no_time_unless_one_was_measured():
    def aside(**fields):
        return _turn(TurnRecord(turn=1, session="s1", text="hi", status="lost", **fields), False).aside

    assert (aside(), aside(duration_ms=250)) == ("lost  time unknown", "lost  250ms")
