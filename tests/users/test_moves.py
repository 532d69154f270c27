"""What a user's model is told, and how its plain text is read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval import UserView
from niceeval.model import InputOption, InputRequest
from niceeval.users.moves import read_move
from niceeval.users.prompt import dialogue
from niceeval.users.view import alternating

TALKING = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
OPTIONS = [InputOption(id="allow_once", label="Approve"), InputOption(id="deny")]
ASKED = UserView(TALKING, InputRequest(id="r", options=OPTIONS))


@pytest.mark.parametrize(
    ("answer", "move"),
    [
        (" It is done, I hope.\n", ("It is done, I hope.", None, "")),
        ("Thanks [DONE].", ("Thanks", "done", "")),
        ("[DONE]", ("", "done", "")),
        ("**[Done]**: it was refunded", ("", "done", "it was refunded")),
        ("[GIVE_UP] - they refuse", ("", "gave_up", "they refuse")),
        ("Yes, go ahead. [DONE]", ("Yes, go ahead.", "done", "")),
    ],
)
def test_a_marker_parts_the_last_message_from_the_reason(answer, move):
    found = read_move(answer, UserView(TALKING))
    assert (found.text, found.ending, found.reason) == move


@pytest.mark.parametrize("answer", ["allow_once", "**Approve.**", "allow_once (Approve)", "approve\nThanks!"])
def test_an_option_is_named_by_its_id_or_its_label(answer):
    assert read_move(answer, ASKED).text == "allow_once"


@pytest.mark.parametrize("answer", ["I do not approve", "Approve or deny?", "...", "Sure [DONE]"])
def test_a_sentence_is_never_taken_for_an_option(answer):
    with pytest.raises(ValueError, match="none of the options: allow_once"):
        read_move(answer, ASKED)


def test_a_user_may_walk_away_from_an_approval_but_not_before_speaking():
    move = read_move("Forget it. [GIVE UP]", ASKED)
    assert (move.text, move.ending) == ("", "gave_up")
    with pytest.raises(ValueError, match="has not begun"):
        read_move("[DONE]", UserView([]))


@given(st.lists(st.sampled_from(["[DONE]", "[give up]", "deny", "*", "\n", " ", "\ud800", "x"])).map("".join))
def test_any_answer_is_an_offered_option_an_ending_or_refused(answer):
    try:
        move = read_move(answer, ASKED)
    except ValueError:
        return
    assert move.text == "deny" or (move.ending and not move.text)


@given(st.lists(st.tuples(st.sampled_from(["user", "assistant"]), st.sampled_from(["", " ", "x"]))))
def test_a_model_gets_alternating_roles_that_begin_and_end_with_the_other_side(lines):
    sent = dialogue(UserView([{"role": role, "content": text} for role, text in alternating(lines)]))
    assert [role for role, _ in sent] == ["user", "assistant"] * (len(sent) // 2) + ["user"]
    assert all(text.strip() for _, text in sent)
