"""A generator for each assertion. It draws its arguments from the whole conversation, so that it often fails.

To add one, write a line `probe("NAME", READS, lambda g: ...)`. NAME is the method, the matcher as
`expect.NAME`, the judge's as `judge.NAME` or the limit as `limits.NAME`; a word after a space tells variants
apart. `g` is a `Draw`.
"""

import random
import re
from dataclasses import dataclass

from conversations import TOOLS, conversation, cost_of, of_type

from niceeval import expect


class Draw:
    """What a probe asserts on: `t`, a `scope`, the last `turn`, and values from that scope's true turns."""

    def __init__(self, seed, t=None, scope=None, turn=None, count=None):
        self.t, self.scope, self.turn, self.rng = t, scope, turn, random.Random(abs(seed))
        turns = conversation(seed)[:count]
        self.last, self.calls = turns[-1], of_type(turns, "action.called")
        self.call = self.rng.choice(self.calls)
        self.name, self.input = self.call["name"], self.call["input"]
        self.output = of_type(turns, "action.result")[self.calls.index(self.call)]["output"]
        self.alike = sum(call["name"] == self.name for call in self.calls)
        self.types = [event["type"] for turn in turns for event in turn.events]
        self.type = self.rng.choice(self.types)
        self.word = self.last.events[-1]["text"].split()[-1].strip(".")
        # For the stand-in judge. It is backwards, so that the word is found only in what is judged.
        self.avoid = f"avoid-{self.word[::-1]}"
        self.written = self.rng.choice([data for turn in turns for data in turn.files.values()]).split()[-1]
        usage = [each for turn in turns for each in turn.usage]
        self.tokens = sum(each["input_tokens"] + each["output_tokens"] for each in usage)
        self.cost = sum(map(cost_of, usage))

    def some(self, items):
        return self.rng.choices([*items], k=3)


@dataclass(frozen=True)
class Probe:
    reads: set
    """What it rests on. "order" and "own code" get only some of the degradations of "events"."""
    run: object


PROBES = {}


def probe(name, reads, run):
    PROBES[name] = Probe({"events", "calls"} if reads == "calls" else {reads}, run)


probe("succeeded", "events", lambda g: g.scope.succeeded())
probe("expect_ok", "events", lambda g: g.turn.expect_ok())
probe("parked", "order", lambda g: g.scope.parked())
probe("require_input_request", "order", lambda g: g.t.require_input_request(prompt="May I?"))
probe("message_includes", "events", lambda g: g.scope.message_includes(g.call["input"]["query"]))
probe("output_equals", "events", lambda g: g.turn.output_equals({"answer": g.word}))
probe(
    "output_matches", "events", lambda g: g.turn.output_matches({"properties": {"answer": {"const": g.word}}})
)
probe("called_tool", "calls", lambda g: g.scope.called_tool(g.name, input={"query": g.word}))
probe("called_tool count", "calls", lambda g: g.scope.called_tool(g.name, count=g.alike - 1))
probe("called_tool none", "calls", lambda g: g.scope.called_tool(g.name, input=g.input, count=0))
probe("called_tool pending", "order", lambda g: g.scope.called_tool(g.name, status="pending"))
probe(
    "called_tool negated",
    "calls",
    lambda g: g.scope.called_tool(g.name, input=~expect.equals(g.input)),
)
probe("not_called_tool", "calls", lambda g: g.scope.not_called_tool(g.name))
probe("not_called_tool input", "calls", lambda g: g.scope.not_called_tool(g.name, input=g.input))
probe("not_called_tool target", "calls", lambda g: g.scope.not_called_tool(g.name, target=g.input["query"]))
probe("not_called_tool output", "calls", lambda g: g.scope.not_called_tool(g.name, output=g.output))
probe("not_called_tool status", "calls", lambda g: g.scope.not_called_tool(g.name, status="completed"))
probe("not_called_tool mcp", "calls", lambda g: g.scope.not_called_tool("refund"))
probe("used_no_tools", "events", lambda g: g.scope.used_no_tools())
probe("max_tool_calls", "events", lambda g: g.scope.max_tool_calls(len(g.calls) - 1))
probe("tool_order", "order", lambda g: g.scope.tool_order(*g.some(TOOLS)))
probe("event_order", "order", lambda g: g.scope.event_order("message", *g.some(g.types)))
probe("loaded_skill", "calls", lambda g: g.scope.loaded_skill(g.word))
probe("called_subagent", "events", lambda g: g.scope.called_subagent("helper", count=g.rng.randint(0, 1)))
probe("no_failed_actions", "events", lambda g: g.scope.no_failed_actions())
probe("event", "events", lambda g: g.scope.event(g.type, count=g.types.count(g.type) - 1))
probe("not_event", "events", lambda g: g.scope.not_event(g.type))
probe("events_satisfy", "events", lambda g: g.scope.events_satisfy(lambda all: g.type not in _types(all)))
probe("max_tokens", "usage", lambda g: g.scope.max_tokens(g.tokens - 1))
probe("max_cost", "usage", lambda g: g.scope.max_cost(g.cost * 0.99))
probe("max_duration", "usage", lambda g: g.scope.max_duration(0))

# A limit's probe gives its value, and no `t` is drawn.
probe("limits.tool_calls", "events", lambda g: len(g.calls) - 1)
probe("limits.tokens", "usage", lambda g: g.tokens - 1)
probe("limits.cost", "usage", lambda g: g.cost * 0.99)

probe("not_in_diff", "files", lambda g: g.t.sandbox.not_in_diff(g.written.decode()))
probe("file_changed", "files", lambda g: g.t.sandbox.file_changed("1.txt"))
probe("file_deleted", "files", lambda g: g.t.sandbox.file_deleted("0.txt"))
probe("no_failed_shell_commands", "events", lambda g: g.t.sandbox.no_failed_shell_commands())
probe("expect.command_succeeded", "files", lambda g: _grep(g))
IN_SANDBOX = {"no_failed_shell_commands", *(name for name in PROBES if "files" in PROBES[name].reads)}

for kind in ("closed_qa", "factuality", "summarizes", "rubric", "faithfulness"):
    probe(f"judge.{kind}", "own code", lambda g, kind=kind: getattr(g.scope.judge, kind)(g.avoid))
probe("judge.classify", "own code", lambda g: g.scope.judge.classify(g.avoid, {"Y": 1, "N": 0}))
probe("judge.answer_relevance", "own code", lambda g: g.scope.judge.answer_relevance(model=g.avoid))
probe("judge.context_recall", "own code", lambda g: g.scope.judge.context_recall(g.avoid, g.t.reply))
probe("score", "own code", lambda g: g.t.score("clean", g.word not in g.t.reply).gate())

probe("check", "own code", lambda g: g.t.check(len(g.scope.tool_calls) < len(g.calls), expect.is_true()))
probe("require", "own code", lambda g: g.t.require(_types(g.scope.events), expect.excludes(g.type)))
MATCHERS = {
    "excludes": lambda word: expect.excludes(word),
    "includes": lambda word: ~expect.includes(word),
    "matches": lambda word: expect.matches(re.compile(f"^(?!.*{word})")),
    "satisfies": lambda word: expect.satisfies(lambda text: word not in text),
    "make_assertion": lambda word: expect.make_assertion("clean", lambda text: float(word not in text)),
    "conforms": lambda word: expect.conforms({"not": {"pattern": word}}),
    "equals": lambda word: ~expect.equals(f"It is {word}."),
    "similarity": lambda word: ~expect.similarity(f"It is {word}.", 0.9),
}
for name, make in MATCHERS.items():
    probe(f"expect.{name}", "own code", lambda g, make=make: g.t.check(g.t.reply.strip(), make(g.word)))
probe("expect.is_true", "own code", lambda g: g.t.check(g.word not in g.turn.message, expect.is_true()))
probe("expect.is_false", "own code", lambda g: g.t.check(g.word in g.t.session.reply, expect.is_false()))
probe(
    "expect.is_defined", "own code", lambda g: g.t.check(g.word not in g.t.reply or None, expect.is_defined())
)

# What an eval can do with the evidence, apart from assertions.
probe("plain assert", "own code", lambda g: _assert(g.word not in g.t.reply))
probe("plain branch", "own code", lambda g: g.word in g.t.reply and g.t.called_tool("apologize"))
probe("plain raise", "own code", lambda g: 1 / (g.word not in g.t.reply))
probe(
    "plain skip",
    "own code",
    lambda g: g.t.called_tool("apologize") if g.word in g.t.reply else g.t.skip("no"),
)
probe("plain handle", "calls", lambda g: _assert(g.scope.not_called_tool(g.name, input=g.input).soft()))


def _types(events):
    return [event.type for event in events]


def _assert(value):
    assert value


async def _grep(g):
    found = await g.t.sandbox.shell(f"! grep -aq {g.written.decode()} *.txt")
    g.t.check(found, expect.command_succeeded())


async def _send(t, prompts):
    return [await t.send(prompt, may_fail=True) for prompt in prompts]


async def _whole_attempt(t, prompts):
    return t, await _send(t, prompts), None


async def _session(t, prompts):
    return t.session, await _send(t, prompts), None


async def _turn(t, prompts):
    turns = await _send(t, prompts[:1])
    return turns[0], turns, 1


async def _talk(t, prompts):
    talk = await t.simulate(lambda view: None if view.turn else prompts[0])
    return talk, talk.turns, 1


SCOPES = {"Talk": _talk, "EvalContext": _whole_attempt, "Session": _session, "Turn": _turn}
"""By class: holds the conversation, and returns the scope, the turns, and how many if it stopped early."""
