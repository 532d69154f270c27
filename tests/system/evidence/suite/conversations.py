"""Makes a conversation from a seed, and degrades it. The adapter plays it, and the eval knows it whole.

Every degradation leaves a sign that niceeval can see. An adapter that drops an event and still says that its
coverage is complete is lying, and no runner could tell.
"""

import json
import random
from dataclasses import dataclass, field

from niceeval_sdk import events

WORDS = ("apricot", "bramble", "cobbler", "drizzle", "eclipse", "fathoms", "gondola", "harpoon")
SECRET_WORDS = tuple(map(str.upper, WORDS))
TOOLS = {"Bash": "shell", "Read": "file_read", "Skill": "load_skill", "refund": "unknown", "find": "unknown"}
PRICE = {"input": 2, "output": 8}
MAX_VALUE = 6000
"""Stands in for the 1 MiB at which a stored value is cut, so that hundreds can be."""


@dataclass
class Turn:
    events: list
    usage: list
    files: dict
    data: dict
    status: str = "completed"
    coverage: str = "complete"
    late_events: list = field(default_factory=list)
    late_usage: list = field(default_factory=list)
    in_teardown: bool = False
    masks: tuple = ()
    breaks: bool = False


def conversation(seed):
    """The turns for a seed. Its negative gives the same turns in other words, which are the ones to mask."""
    # One attempt's secrets are masked in the attempts after it too.
    rng, words = random.Random(abs(seed)), SECRET_WORDS if seed < 0 else WORDS
    return [_turn(rng, words, number) for number in range(rng.randint(1, 2))]


def _turn(rng, words, number):
    said = []
    for index in range(rng.randint(2, 4)):
        id, name, word = f"c{number}{index}", rng.choice([*TOOLS]), rng.choice(words)
        status = rng.choice(["completed", "completed", "failed", "rejected"])
        said += [
            events.action_called(id, name, {"query": word}, tool=TOOLS[name], targets=[word]),
            events.action_result(id, {"found": rng.choice(words)}, status=status),
        ]
        helper = [
            events.subagent_called(f"s{id}", "helper"),
            events.subagent_completed(f"s{id}", status=status),
        ]
        other = [events.thinking(word), events.compaction(word), events.error(word), events.message(word)]
        said += rng.choice([helper, [rng.choice(other)]])
    status = rng.choice(["completed", "completed", "waiting", "failed"])
    if status == "waiting":
        said += [events.input_requested(f"r{n}", "May I?", options=["yes"]) for n in range(rng.randint(1, 2))]
    said.append(events.message(f"It is {rng.choice(words)}."))
    usage = [
        {"input_tokens": rng.randint(100, 900), "output_tokens": rng.randint(100, 900), "requests": 1}
        for _ in range(rng.randint(2, 3))
    ]
    files = {f"{number}.txt": f"first\n{rng.choice(words)}\n".encode()}
    return Turn(said, usage, files, {"answer": rng.choice(words)}, status)


def cost_of(usage):
    return (usage["input_tokens"] * PRICE["input"] + usage["output_tokens"] * PRICE["output"]) / 1e6


DEGRADATIONS = {}
"""By name: what it takes from (see `Probe.reads`), and a function of the turns and `some`, which picks."""


def degrades(*evidence):
    return lambda function: DEGRADATIONS.setdefault(function.__name__, ({*evidence}, function))


def degraded(seed, name, share):
    """The conversation after a degradation, which hits `share` of what it could, and at least one."""
    turns, rng = conversation(seed), random.Random(f"{seed} {name}")

    def some(items):
        items = list(items)
        return [item for item in items if rng.random() < share] or rng.sample(items, len(items[:1]))

    if name != "whole":
        DEGRADATIONS[name][1](turns, some)
    return turns


def of_type(turns, *types):
    return [event for turn in turns for event in turn.events if event["type"] in types]


def _requests(turns):
    return [usage for turn in turns for usage in turn.usage]


@degrades("events", "order", "own code")
def dropped(turns, some):
    # A waiting turn must keep a request, or it breaks the protocol.
    for turn, event in some((each, event) for each in turns for event in each.events):
        if event.get("request", {}).get("id") != "r0":
            turn.events = [each for each in turn.events if each is not event]
            turn.coverage = "partial"


@degrades("order", "usage", "files")
def broken_off(turns, some):
    for turn in some(turns):
        turn.events, turn.usage, turn.breaks = turn.events[:1], turn.usage[:1], True


@degrades("calls")
def no_input(turns, some):
    for call in some(of_type(turns, "action.called")):
        del call["input"], call["targets"]


@degrades("calls")
def no_output(turns, some):
    for result in some(of_type(turns, "action.result")):
        del result["output"]


@degrades("calls")
def json_as_text(turns, some):
    for event in some(of_type(turns, "action.called", "action.result")):
        event |= {key: json.dumps(event[key]) for key in ("input", "output") if key in event}


@degrades("calls")
def prefixed(turns, some):
    for call in some(call for call in of_type(turns, "action.called") if call["tool"] == "unknown"):
        call["name"] = f"mcp__shop__{call['name']}"


def _delay(turn, some):
    start = some(range(len(turn.events)))[0]
    requests = [index for index, event in enumerate(turn.events) if event["type"] == "input.requested"]
    start = max(start, requests[0] + 1) if requests else start
    turn.events, turn.late_events = turn.events[:start], turn.events[start:]
    turn.usage, turn.late_usage = turn.usage[:1], turn.usage[1:]


# These race with the next turn, so they may really happen in another order.
@degrades("events", "usage")
def after_its_turn(turns, some):
    for turn in some(turns):
        _delay(turn, some)


@degrades("events", "order", "own code", "usage")
def in_teardown(turns, some):
    _delay(turns[-1], some)
    turns[-1].in_teardown = True


@degrades("usage")
def no_usage(turns, some):
    for turn in some(turns):
        turn.usage = []


@degrades("usage")
def half_usage(turns, some):
    for usage in some(_requests(turns)):
        del usage[some(["output_tokens", "input_tokens"])[0]]


@degrades("usage")
def no_counts(turns, some):
    for turn in some(turns):
        turn.usage[-1] = {"requests": 1}


@degrades("usage")
def one_cost(turns, some):
    for turn in some(turns):
        turn.usage[0]["cost_usd"] = cost_of(turn.usage[0])


@degrades("usage")
def unpriced(turns, some):
    for usage in some(_requests(turns)):
        usage["model"] = "a-model-with-no-price"


def _rewrite_files(turns, some, change):
    for turn in some(turns):
        turn.files = {path: change(data) for path, data in turn.files.items()}


@degrades("files")
def binary(turns, some):
    _rewrite_files(turns, some, lambda data: b"\0" + data)


@degrades("files")
def too_large(turns, some):
    _rewrite_files(turns[-1:], some, lambda data: data + b"x" * (8 << 20))


@degrades("events", "order", "own code", "usage", "files")
def masked(turns, some):
    turns[0].masks = some(SECRET_WORDS)


@degrades("events", "own code", "files")
def cut(turns, some):
    """Adds space before values, which changes no assertion's answer until they are stored."""
    space = " " * MAX_VALUE
    for event in some(of_type(turns, "message", "action.called", "action.result")):
        event |= {"text": space + event["text"]} if "text" in event else {}
        event |= {key: {"space": space} | event[key] for key in ("input", "output") if key in event}
    _rewrite_files(turns, some, lambda data: space.encode() + b"\n" + data)
