"""Damages the recorded transcripts. A converter never raises, nor vouches for what it could not read."""

import json
import random
from collections import Counter

import pytest

from niceeval_sdk import Turn
from tests.agents.transcripts import NAMES, play, steps

ROUNDS = 25
JUNK = [
    *("Warning: deprecated", "{", "[]", "null", "7", "{}", '{"type": "from the future"}', '{"type": []}'),
    *("\x00\ud800", "[" * 100_000, '{"a":' * 5_000, "9" * 5_000),
]
ODD = [None, True, -1, 2**70, 1.5, float("nan"), float("inf"), "", "\ud800", [], [None], {}, {"type": "x"}]


def rounds(name):
    """A generator, fresh steps, and the place of one line among them."""
    text = json.dumps(steps(name))
    for seed in range(ROUNDS):
        chance, changed = random.Random(f"{name} {seed}"), json.loads(text)
        yield chance, changed, chance.choice([n for n, step in enumerate(changed) if step[0] == "feed"])


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def vouched(turns):
    return all(isinstance(turn, Turn) and turn.coverage != "partial" for turn, _ in turns)


def actions(turns):
    events = [event for turn, _ in turns if isinstance(turn, Turn) for event in turn.events]
    return Counter(event["type"] for event in events if event["type"].startswith("action."))


@pytest.mark.parametrize("name", NAMES)
def test_junk_costs_the_claim_and_nothing_else(name):
    whole = play(name)
    for chance, changed, at in rounds(name):
        changed.insert(at, ["feed", chance.choice(JUNK), changed[at][2]])
        turns = play(name, changed)
        assert not vouched(turns), changed[at]
        assert (actions(turns), [usage for _, usage in turns]) == (actions(whole), [u for _, u in whole])


@pytest.mark.parametrize("name", NAMES)
def test_a_torn_line_costs_the_claim(name):
    for chance, changed, at in rounds(name):
        line = json.dumps(changed[at][1])
        changed[at][1] = line[: chance.randrange(1, len(line))]
        assert not vouched(play(name, changed)), changed[at]


@pytest.mark.parametrize("name", NAMES)
def test_a_misshapen_line_never_hides_a_call(name):
    whole = actions(play(name))
    for chance, changed, at in rounds(name):
        owner, key = chance.choice(list(places(changed[at][1])))
        if chance.random() < 0.3:
            del owner[key]
        else:
            owner[key] = chance.choice(ODD)
        changed[at][1] = json.dumps(changed[at][1])
        turns = play(name, changed)
        assert not vouched(turns) or actions(turns) >= whole, (key, changed[at])


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith(".work")])
def test_output_that_stops_short_is_never_a_whole_turn(name):
    recorded = steps(name)
    whole = actions(play(name)[:1])
    for length in range(recorded.index(["end"])):
        turns = play(name, [*recorded[:length], ["end"]])
        assert not vouched(turns) or actions(turns) == whole, length
