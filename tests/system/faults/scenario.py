"""What a seed stands for."""

import random
from dataclasses import dataclass

# The agent notes its setup, the start and end of two turns, and its teardown.
NOTES_PER_ATTEMPT = 6

SANDBOXES = {"": 58, "bubblewrap": 22, "host": 7, "docker": 4, "compose": 9}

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
    "close connections": 4,
    "stall connections": 2,
    "stall connections, then close them": 2,
    "stall connections for good": 0.4,
}
WITH_REPLICAS = {"reset connections": 4}
WITH_SANDBOXES = {"kill sandbox": 3, "fill sandbox disk": 2}
WITH_GATEWAY = {
    "kill model mid-reply": 4,
    "reset model mid-reply": 4,
    "end model's reply early": 3,
    "reset model before its reply": 3,
    "have model refuse": 2,
    "stall model": 2,
    "stall model for good": 1,
    "kill runner mid-request": 5,
    "interrupt runner mid-request": 2,
    "kill adapter mid-request": 3,
    "freeze adapter mid-request": 2,
    "close connections mid-request": 3,
    "kill model's client mid-request": 3,
}
WITH_TUNNEL = {"kill tunnel mid-request": 10}
WITH_SERVICES = {
    "kill service": 10,
    "kill service mid-command": 12,
    "freeze service": 8,
    "freeze service for good": 6,
    "make services unhealthy": 10,
    "kill runner": 16,
}


@dataclass(frozen=True)
class Fault:
    kind: str
    after: int
    """How many notes the agents have made by then. With 0 it falls in the runner's start."""
    chance: float
    """From 0 to 1: its delay, its length and which of several targets it hits."""

    @property
    def pause(self):
        return 0.1 + self.chance / 2

    def pick(self, choices):
        return choices[int(self.chance * 1000) % len(choices)] if choices else None


@dataclass(frozen=True)
class Scenario:
    replicas: int
    """With 0 the adapter is launched."""
    sandbox: str
    gateway: str
    """The API that the agent spends on, through the gateway. With "" it only reports a cost."""
    tunnel: bool
    """The runner cannot join a container's network, so a second container carries the gateway's traffic."""
    load: str
    """With "wide" many attempts share a connection. With "bulky" a turn takes many frames."""
    cases: int
    faults: list[Fault]

    @property
    def width(self):
        return 20 if self.load == "wide" else 3

    @property
    def needs_docker(self):
        return self.sandbox in ("docker", "compose")

    @classmethod
    def of(cls, seed):
        chance = random.Random(seed)
        replicas = chance.choice([0, 0, 0, 0, 1, 2])
        sandbox = chance.choices(list(SANDBOXES), list(SANDBOXES.values()))[0]
        gateway = chance.choices(["", "anthropic", "chat"], [1 if sandbox == "docker" else 4, 1, 1])[0]
        tunnel = bool(gateway) and sandbox == "docker" and chance.random() < 0.7
        cases = 4 if tunnel or sandbox == "compose" else 6 if sandbox else 12
        load = "" if replicas or sandbox or gateway else chance.choice(["", "", "wide", "bulky"])
        cases = 60 if load == "wide" else cases
        kinds = dict(ANYWHERE)
        for applies, more in (
            (replicas, WITH_REPLICAS),
            (sandbox, WITH_SANDBOXES),
            (gateway, WITH_GATEWAY),
            (tunnel, WITH_TUNNEL),
            (sandbox == "compose", WITH_SERVICES),
        ):
            kinds |= more if applies else {}
        if sandbox in ("docker", "compose"):
            # The client is then the engine's process, not the seed's.
            kinds.pop("kill model's client mid-request", None)
        last = cases * NOTES_PER_ATTEMPT
        moments = sorted(min(max(chance.randint(-4, last + 2), 0), last) for _ in range(chance.randint(1, 4)))
        chosen = chance.choices(list(kinds), list(kinds.values()), k=len(moments))
        if own := WITH_TUNNEL if tunnel else WITH_SERVICES if sandbox == "compose" else None:
            # These seeds are few and dear, so each begins with a fault of its own kind, in good time.
            chosen[0], moments[0] = chance.choices(list(own), list(own.values()))[0], moments[0] // 2
        faults = [Fault(*pair, chance.random()) for pair in zip(chosen, moments, strict=True)]
        return cls(replicas, sandbox, gateway, tunnel, load, cases, faults)
