"""What must hold whatever went wrong. Results are read as plain JSON, and held against the agents' notes."""

import json
import re
import signal
from collections import Counter

TURN_COST = 0.5
KEY = "made-up-5b1e07c9a4d2"
OUTCOMES = {"✓": "passed", "✗": "failed", "!": "errored"}
# These break what is in flight and no more. A drained replica may also refuse what was on its way.
BRIEF = {
    "kill adapter",
    "kill adapter mid-request",
    "terminate adapter",
    "reset connections",
    "close connections",
    "close connections mid-request",
    "stall connections, then close them",
    "kill sandbox",
    "kill model mid-reply",
    "reset model mid-reply",
    "reset model before its reply",
    "end model's reply early",
    "kill model's client mid-request",
    "kill tunnel mid-request",
    "kill service",
    "kill service mid-command",
    "freeze service",
    "freeze service for good",
    "make services unhealthy",
}
LASTING = {"fill sandbox disk"}


def is_settled(line):
    return line.get("errorKind") != "interrupted" and not line.get("retryDue")


def has_key(file):
    return KEY.encode() in file.read_bytes()


class Life:
    """One start of the runner, and what was on disk when it ended."""

    def __init__(self, number, faults, hurried, code, output, results):
        self.number, self.faults, self.hurried, self.code, self.output = number, faults, hurried, code, output
        self.folder = next((file.parent for file in results.glob("*/run.json")), None)
        text = (self.folder / "attempts.jsonl").read_text() if self.folder else ""
        self.lines = [json.loads(line) for line in text.split("\n")[:-1]]
        self.settled = {line["id"]: line for line in self.lines if is_settled(line)}
        self.leaks = [file.name for file in results.rglob("*") if file.is_file() and has_key(file)]
        self.leaks += ["its output"] if KEY in output else []
        self.summary = None
        if self.folder and (self.folder / "summary.json").exists():
            self.summary = json.loads((self.folder / "summary.json").read_text())
        stored = self.summary and len(self.settled) == len(self.summary["results"])
        self.finished = bool(
            stored
            and not self.summary["unstarted"]
            and code in (0, 1, 3)
            and "could not be stored" not in output
        )


def broken(scenario, lives, notes, bills, results):
    """`bills` is the model's journal. Without a gateway, each turn that began is a bill."""
    if not lives[-1].finished:
        yield f"a life without faults did not finish the run:\n{lives[-1].output}"
        return
    if len(runs := list(results.glob("*/run.json"))) != 1:
        yield f"there are {len(runs)} runs"
    yield from nothing_is_lost(lives)
    yield from nothing_counts_twice(scenario, lives[-1])
    yield from nothing_is_repeated(scenario, lives, notes)
    yield from verdicts_are_true(lives[-1], notes)
    if not scenario.gateway:
        bills = [note | {"cost": TURN_COST} for note in notes if note["what"] == "began"]
    yield from spend_is_true(lives, bills)
    yield from (f"life {life.number} left the key in {life.leaks}" for life in lives if life.leaks)
    yield from errors_have_causes(scenario, lives)
    yield from exits_are_true(lives)


def nothing_is_lost(lives):
    for life in lives:
        if lives[-1].lines[: len(life.lines)] != life.lines:
            yield f"lines stored by life {life.number} were changed later"
        stored = {(line["id"], line["outcome"]) for line in life.lines}
        for mark, name in re.findall(r"^([✓✗!]) (faults/\S+)  ", life.output, re.MULTILINE):
            if (name, OUTCOMES[mark]) not in stored:
                yield f"life {life.number} reported {name} and did not store it"


def nothing_counts_twice(scenario, last):
    settled = Counter(line["id"] for line in last.lines if is_settled(line))
    if sorted(settled.values()) != [1] * scenario.cases:
        yield f"attempts are not stored once each: {dict(settled)}"
    outcomes = Counter(line["outcome"] for line in last.settled.values())
    if any(last.summary[outcome] != outcomes[outcome] for outcome in OUTCOMES.values()):
        yield f"the summary's counts are not {dict(outcomes)}"
    cost = sum(line["estimatedCostUSD"] or 0 for line in last.settled.values())
    if (last.summary["estimatedCostUSD"] or 0) != cost:
        yield f"the summary's cost is {last.summary['estimatedCostUSD']}, not {cost}"


def nothing_is_repeated(scenario, lives, notes):
    turns = Counter((note["eval"], note["life"], note["turn"]) for note in notes if note["what"] == "began")
    for (name, life, turn), times in turns.items():
        if times > 1:
            yield f"life {life} sent turn {turn} of {name} {times} times"
        if life > 1 and name in lives[life - 2].settled:
            yield f"life {life} ran {name} again, though it was stored"
    for life in lives[:-1]:
        dropped = {name for name, number, _ in turns if number == life.number} - {
            line["id"] for line in life.lines
        }
        if len(dropped) > scenario.width:
            yield f"life {life.number} lost more than was in flight: {sorted(dropped)}"


def verdicts_are_true(last, notes):
    ended = {(note["lease"], note["turn"]) for note in notes if note["what"] == "ended"}
    for name, line in last.settled.items():
        if line["outcome"] == "errored":
            continue
        if line["outcome"] != ("passed" if "/none-" in name else "failed"):
            yield f"{name} {line['outcome']}: {line['assertions']}"
        file = last.folder / line["artifactsDir"] / "events.json"
        leases = (
            re.findall(r"done by (\w+)", json.dumps(json.loads(file.read_text()))) if file.exists() else []
        )
        if len(leases) != 2 or not {(leases[0], 1), (leases[0], 2)} <= ended or leases[0] != leases[1]:
            yield f"{name} {line['outcome']} without the evidence of two whole turns"


def spend_is_true(lives, bills):
    """A stored cost is all that the stored tries began, or else is marked as a lower bound."""
    stored_by = {
        (line["id"], life.number)
        for before, life in zip([None, *lives], lives, strict=False)
        for line in life.lines[len(before.lines) if before else 0 :]
        # Such a try began no turn here, and a resumed runner lists it for the life before.
        if not line.get("retryDue")
    }
    for name, line in lives[-1].settled.items():
        own = [bill for bill in bills if bill["eval"] == name]
        owed = sum(bill["cost"] for bill in own if (name, bill["life"]) in stored_by)
        # A lower bound may also hold what a killed try had reported.
        ever = sum(bill["cost"] for bill in own)
        cost = line["estimatedCostUSD"]
        if cost == 0 or (cost or 0) > ever or (line.get("costComplete", True) and (cost or 0) != owed):
            yield f"{name} began turns worth ${owed}, and its cost is stored as {cost}"
        if own and line.get("costComplete", True) and cost != ever:
            yield f"{name} cost ${ever} over all its tries, and {cost} is stored as complete"


def errors_have_causes(scenario, lives):
    for before, life in zip([None, *lives], lives, strict=False):
        new = [line for name, line in life.settled.items() if not before or name not in before.settled]
        errors = [line["error"] for line in new if line["outcome"] == "errored"]
        allowed = scenario.width * sum(kind in BRIEF for kind in life.faults)
        if len(errors) > allowed and not life.hurried and LASTING.isdisjoint(life.faults):
            yield f"life {life.number} met {life.faults}, and errored {len(errors)} attempts: {errors}"
        for text in (life.output, *errors):
            # An indented stack is the agent's, and belongs to its error.
            if re.search("niceeval failed|the runner failed|^Traceback", text, re.MULTILINE):
                yield f"life {life.number} crashed:\n{text}"


def exits_are_true(lives):
    """Half of the evals fail, so 0 is never right, and 1 only for a full verdict."""
    for life in lives:
        whole = life.finished and not life.summary["errored"]
        allowed = {1 if whole else 3}
        if any("runner" in kind and "kill" in kind for kind in life.faults):
            allowed |= {-signal.SIGKILL}
        if any("interrupt" in kind for kind in life.faults):
            allowed |= {130, -signal.SIGINT, -signal.SIGTERM}
        if life.code not in allowed:
            yield f"life {life.number} met {life.faults}, and exited with {life.code}:\n{life.output}"
