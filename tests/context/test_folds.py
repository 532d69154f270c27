"""Folds that take up where they left off find what reading the whole conversation finds, for less work."""

import asyncio
import copy
import json
import os
import random
import re
import sys
from datetime import UTC, datetime, timedelta

import pytest

from niceeval import Limits
from niceeval.context import checks
from niceeval.context.limits import breached
from niceeval.model import ModelUsage, Spend
from niceeval.model import events as ev
from niceeval.model.turns import calls_in
from tests.support.conversations import converse

SEEDS = range(int(os.environ.get("NICEEVAL_SEEDS", 1)) * 12)
NAMES = ["look", "look", "look", "mcp__shop__re-fund", "shop_refund", "Bash", "löök", "load_skill"]
ASKED = [*NAMES, "re-fund", "re_fund", "refund", "shell", "none", re.compile("^l"), re.compile("zz")]
TYPES = ["message", "action.called", "action.result", "input.requested", "subagent.called", "error"]


class Chaos:
    """A seeded conversation in several sessions at once, with every kind of assertion along the way."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.flaws, self.late = rng.choice([0, 0.01, 0.1]), rng.choice([0, 0.05, 0.4])
        self.open, self.reads, self.clock = [], [], datetime(2025, 1, 1, tzinfo=UTC)
        self.at_message = lambda turn: None

    def flawed(self):
        return self.rng.random() < self.flaws

    def payload(self):
        rng = self.rng
        value = {"n": rng.randrange(40), "deep": {"k": rng.choice(["a", "b", True, 1])}}
        if self.flawed():
            return rng.choice([None, "{broken", [1], 7, {"deep": "{x"}, {"deep": '{"k": "a"}'}])
        text = json.dumps(value)
        return rng.choice([value, value, value, text, [{"type": "text", "text": text}]])

    def event(self, session, turn):
        rng, key = self.rng, f"c{self.rng.randrange(300)}"
        self.clock += timedelta(seconds=-9 if self.flawed() else 1)
        where, roll = {"session": session, "turn": turn, "time": self.clock}, rng.random()
        status = rng.choice(["failed", "rejected"]) if self.flawed() else "completed"
        if roll < 0.45:
            self.open.append(key)
            name = "" if self.flawed() else rng.choice(NAMES)
            targets = [] if self.flawed() else [f"f{rng.randrange(40)}" for _ in range(rng.randint(1, 2))]
            tool = "shell" if name == "Bash" else "unknown"
            given = self.payload()
            return ev.ActionCalled(call_id=key, name=name, tool=tool, input=given, targets=targets, **where)
        if roll < 0.8 and (self.open or self.flawed()):
            key = self.open.pop(rng.choice([-1, -1, -1, 0])) if self.open else key
            output = rng.choice([self.payload(), str(rng.randrange(40))])
            odd = {"code": int(self.flawed()), "status_unknown": self.flawed() and rng.random() < 0.1}
            return ev.ActionResult(call_id=key, status=status, output=output, **odd, **where)
        if roll < 0.86:
            return ev.SubagentCalled(call_id=key[:2], name="helper", **where)
        if roll < 0.88:
            return ev.SubagentCompleted(call_id=key[:2], status=status, **where)
        return ev.Message(text=f"said {rng.randrange(30)}.", **where)

    def usage(self):
        rng = self.rng
        if self.flawed():
            return ModelUsage(model=rng.choice(["priced", None]), input_tokens=rng.choice([None, 5]))
        model, cost = rng.choice(["priced", "other"]), rng.choice([None, None, rng.random() / 100])
        if cost and rng.random() < 0.3:
            return ModelUsage(model=model, cost_usd=cost)
        return ModelUsage(model=model, input_tokens=rng.randrange(900), output_tokens=9, cost_usd=cost)

    async def play(self, transcript, turn, enough):
        rng, record = self.rng, turn.record
        for _ in range(rng.randrange(9)):
            transcript.add(self.event(record.session, record.turn), turn)
            if (roll := rng.random()) < 0.1:
                record.usage = [self.usage()]
            elif roll < 0.2 and record.usage:
                record.usage[-1] = self.usage()
            elif roll < 0.7:
                record.usage.append(self.usage())
            self.at_message(turn)
            await asyncio.sleep(0)
        if not self.flawed():
            record.usage = [*record.usage, self.usage()]
        record.status = "failed" if self.flawed() else rng.choice(["completed"] * 4 + ["waiting"])
        if record.status == "waiting":
            request = ev.InputRequest(id="r")
            where = {"session": record.session, "turn": record.turn, "time": self.clock}
            transcript.add(ev.InputRequested(request=request, **where), turn)
        record.coverage = rng.choice(["partial", "unspecified"]) if self.flawed() else "complete"
        record.duration_ms = rng.randrange(500)

    def arrive_late(self, transcript, sessions):
        while self.rng.random() < self.late:
            session = self.rng.choice([None, *(f"s{n + 1}" for n in range(sessions))])
            if self.flawed():
                transcript.lose("gone", session)
            elif self.rng.random() < 0.4:
                transcript.add_usage([self.usage()], session)
            else:
                transcript.add(self.event(session, 0))

    def fields(self):
        rng, n = self.rng, self.rng.randrange(45)
        choices = {
            "input": [{"n": n}, {"n": n, "deep": {"k": "a"}}, {"deep": {"k": True}}, {"n": int}, dict, n],
            "output": [n, str(n), {"n": n}, re.compile("1"), lambda value: value == 3],
            "target": [f"f{n}", re.compile("f1")],
            "status": ["pending", "completed", "failed"],
        }
        return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.35}

    def check(self, t, scope):
        rng = self.rng
        name, count = rng.choice(ASKED), rng.choice([None, None, 0, 1, 5])
        kinds = [
            *[lambda: scope.called_tool(name, **self.fields(), count=count)] * 5,
            *[lambda: scope.not_called_tool(name, **self.fields())] * 3,
            lambda: scope.called_subagent("helper", rng.choice([None, "pending", "completed"]), count),
            lambda: scope.loaded_skill(f"f{rng.randrange(40)}"),
            lambda: scope.tool_order(*rng.choices(ASKED, k=3)),
            lambda: scope.event_order(*rng.choices(TYPES, k=3)),
            lambda: scope.event(rng.choice(TYPES), count),
            lambda: scope.not_event(rng.choice(TYPES)),
            lambda: scope.message_includes(rng.choice([f"said {rng.randrange(35)}.", re.compile("d 2")])),
            lambda: scope.events_satisfy(lambda events: len(events) < 90),
            lambda: scope.max_tool_calls(rng.randrange(80)),
            lambda: scope.max_tokens(rng.randrange(60_000)),
            lambda: scope.max_cost(rng.random()),
            lambda: scope.max_duration(rng.randrange(12)),
            lambda: self.reads.append(repr(scope.usage)),
            lambda: self.reads.append(repr(scope.tool_calls)),
            lambda: self.reads.append(getattr(scope, "reply", None)),
            scope.succeeded,
            scope.parked,
            scope.used_no_tools,
            scope.no_failed_actions,
        ]
        rng.choice(kinds)()

    async def evaluate(self, t, recorder):
        rng, turns = self.rng, []
        sessions = [t.session, *(t.new_session() for _ in range(rng.randrange(3)))]

        async def talk(session):
            for _ in range(45 // len(sessions)):
                turns.append(await session.send("go", may_fail=True))
                self.arrive_late(recorder.transcript, len(sessions))
                for _ in range(4):
                    self.check(t, rng.choice([t, t, t, session, session, rng.choice(turns)]))
                self.reads.append(recorder.spend())

        await asyncio.gather(*map(talk, sessions))
        self.arrive_late(recorder.transcript, len(sessions))


def findings(seed):
    chaos = Chaos(seed)
    recorder = converse(chaos.evaluate, chaos.play)
    # A function is shown with its address.
    assertions = [re.sub("0x[0-9a-f]+", "", each.model_dump_json()) for each in recorder.assertions]
    return assertions, chaos.reads, recorder.transcript.warnings


@pytest.mark.parametrize("seed", SEEDS)
def test_kept_folds_and_indexes_find_what_a_whole_reading_finds(seed, monkeypatch):
    from niceeval.context import call_index
    from niceeval.model.folds import Track

    monkeypatch.setattr(call_index, "FEW", [2, 16][seed % 2])
    kept, view = findings(seed), Track.view
    monkeypatch.setattr(call_index, "FEW", sys.maxsize)
    monkeypatch.setattr(Track, "view", lambda *arguments: list(view(*arguments)))
    assert kept == findings(seed)
    assert {json.loads(each)["outcome"] for each in kept[0]} >= {"passed", "failed"}


@pytest.mark.parametrize("seed", SEEDS)
def test_running_totals_equal_the_sums_of_all_turns(seed):
    chaos, checked = Chaos(seed), []
    chaos.check = lambda t, scope: None

    async def evaluate(t, recorder):
        def compare(turn):
            turns = [*recorder.transcript.turns, *recorder.transcript.late]
            billed = [each for each in turns if not each.late or each.record.usage]
            whole = Spend.total([each.record.spend(recorder.price) for each in billed])
            if chaos.rng.random() < 0.1:
                # As the gateway does, before it has billed the running turns.
                usage, turn.record.usage = turn.record.usage, [chaos.usage()]
                recorder.tally()
                turn.record.usage = usage
            tally = recorder.tally(turn)
            assert tally.tool_calls == len(calls_in(turns))
            assert tally.tokens == ((whole.usage and whole.usage.total_tokens) or 0)
            assert tally.cost == pytest.approx(whole.cost or 0, abs=2e-12)
            assert recorder.spend() == whole
            for limit in (tally.cost, tally.cost * 0.999):
                over = checks.max_cost(turns, limit, recorder.price).score == 0
                assert breached(Limits(cost=limit), recorder, turn) == over
            checked.append(turn)

        chaos.at_message = lambda turn: compare(turn) if chaos.rng.random() < 0.05 else recorder.tally(turn)
        await chaos.evaluate(t, recorder)

    converse(evaluate, chaos.play)
    assert checked


def test_a_read_is_a_copy_that_shares_nothing():
    async def evaluate(t, recorder):
        for _ in range(20):
            await t.send("go")
        before = copy.deepcopy((t.events, [repr(call) for call in t.tool_calls]))
        assert t.events == checks.events_of(recorder.transcript.turns)
        for each in (*t.events, *t.tool_calls):
            each.targets.append("x") if hasattr(each, "targets") else None
            each.input["deep"].clear() if isinstance(getattr(each, "input", None), dict) else None
        assert (t.events, [repr(call) for call in t.tool_calls]) == before

    chaos = Chaos(0)
    chaos.flaws = 0
    converse(evaluate, chaos.play)


def steady(calls):
    """An agent whose every turn makes so many numbered calls, and asks for the limits at each."""

    async def play(transcript, turn, enough):
        record = turn.record
        for n in range((record.turn - 1) * calls, record.turn * calls):
            called = ev.ActionCalled(call_id=f"c{n}", name="look", input={"n": n}, targets=[f"f{n}"])
            for event in (called, ev.ActionResult(call_id=f"c{n}", status="completed", output=f"r{n}")):
                transcript.add(event, turn)
            record.usage.append(ModelUsage(model="priced", input_tokens=1, output_tokens=1))
            assert not enough()
        transcript.add(ev.Message(text=f"said {record.turn}."), turn)
        record.status, record.coverage = "completed", "complete"

    return play


def assert_all(t, n):
    t.called_tool("look", input={"n": n})
    t.called_tool("look", input={"n": -n - 1}, output=f"r{n}", target="none")
    t.called_tool("look", status="completed", count=n)
    t.called_tool(f"absent{n}")
    t.not_called_tool("look", target=re.compile("^rm"))
    t.called_subagent("helper")
    t.loaded_skill("none")
    t.message_includes("said 1.")
    t.tool_order("look", "none")
    t.event_order("message", "error")
    t.not_event("error")
    t.max_tool_calls(n)
    t.max_tokens(10**9)
    t.max_cost(10**9)
    t.max_duration(10**9)
    for check in (t.succeeded, t.parked, t.used_no_tools, t.no_failed_actions):
        check()
    assert t.usage and t.reply is not None


async def after_each_turn(t, recorder, size):
    for n in range(size):
        await t.send("go")
        assert_all(t, n)
        recorder.spend()
    recorder.transcript.add_usage([ModelUsage(model="priced", input_tokens=1, output_tokens=1)])


async def in_many_sessions(t, recorder, size):
    for n in range(size):
        await (session := t.new_session()).send("go")
        assert_all(session, n)
        assert_all(t, n)


async def over_one_turn(t, recorder, size):
    await t.send("go")
    for n in range(size):
        assert_all(t, n)


@pytest.mark.parametrize("shape", [after_each_turn, in_many_sessions, over_one_turn])
def test_work_grows_in_step_with_the_conversation(shape):
    def lines_run(size):
        lines = 0

        def count(*_):
            nonlocal lines
            lines += 1
            return count

        limits, tracer = Limits(tool_calls=10**6, tokens=10**9, cost=1000), sys.gettrace()
        sys.settrace(count)
        try:
            converse(
                lambda *given: shape(*given, size), steady(size if shape is over_one_turn else 2), limits
            )
        finally:
            sys.settrace(tracer)
        return lines

    lines_run(1)
    assert lines_run(72) < 3.2 * lines_run(24)
