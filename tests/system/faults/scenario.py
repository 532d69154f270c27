"""What a seed stands for."""

import random
from dataclasses import dataclass

WIDTH = 3
# The agent notes its setup, the start and end of two turns, and its teardown.
NOTES_PER_ATTEMPT = 6

ANYWHERE = {
    "kill runner": 6,
    "interrupt runner": 2,
    "interrupt runner twice": 1,
    "freeze runner": 2,
    "freeze runner, then kill it": 1,
    "kill adapter": 5,
    "terminate adapter": 1,
    "freeze adapter": 2,
    "freeze adapter for good": 0.4,
    "fill results disk": 2,
    "fill results disk briefly": 2,
}
WITH_REPLICAS = {"reset connections": 4, "close connections": 4}
WITH_SANDBOXES = {"kill sandbox": 3, "fill sandbox disk": 2}


@dataclass(frozen=True)
class Fault:
    kind: str
    after: int
    """How many notes the agents have made by then. With 0 it falls in the runner's start."""
    chance: float
    """From 0 to 1: its delay, its length and which replica it hits."""


@dataclass(frozen=True)
class Scenario:
    replicas: int
    """With 0 the adapter is launched."""
    sandbox: str
    cases: int
    faults: list[Fault]

    @classmethod
    def of(cls, seed):
        chance = random.Random(seed)
        replicas = chance.choice([0, 0, 0, 1, 2])
        sandbox = chance.choices(["", "bubblewrap", "host", "docker"], [12, 5, 2, 1])[0]
        cases = 6 if sandbox else 12
        kinds = ANYWHERE | (WITH_REPLICAS if replicas else {}) | (WITH_SANDBOXES if sandbox else {})
        last = cases * NOTES_PER_ATTEMPT
        moments = sorted(min(max(chance.randint(-4, last + 2), 0), last) for _ in range(chance.randint(1, 4)))
        chosen = chance.choices(list(kinds), list(kinds.values()), k=len(moments))
        return cls(
            replicas,
            sandbox,
            cases,
            [Fault(*pair, chance.random()) for pair in zip(chosen, moments, strict=True)],
        )
