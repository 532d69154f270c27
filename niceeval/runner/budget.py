"""Keeps spending within a limit, also while many attempts are in flight."""

from __future__ import annotations

import math
from collections import Counter

from niceeval.model import AttemptResult, Spend
from niceeval.model.adapters import NO_AGENT


class Budget:
    """A limit in dollars on agents and simulated users.

    Each attempt in flight reserves the highest cost seen in its experiment.
    """

    def __init__(self, limit: float, name: str) -> None:
        self._limit = limit
        self._name = name
        self._spent = 0.0
        self._unknown: str | None = None
        self._in_flight: Counter[str] = Counter()
        self._priced: Counter[str] = Counter()
        self._highest: dict[str, float] = {}

    def refusal(self) -> str | None:
        """Why no more attempts may start."""
        if self._unknown:
            return (
                f"{self._name} of ${self._limit:g} cannot hold, since the cost of {self._unknown} is unknown."
            )
        if self._spent >= self._limit:
            return f"{self._name} of ${self._limit:g} is spent."
        return None

    def has_room(self, experiment: str) -> bool:
        held = sum(n * self._highest.get(name, math.inf) for name, n in self._in_flight.items() if n)
        # The concurrency grows with the evidence, so one cheap first attempt cannot let all start.
        known_enough = self._in_flight[experiment] <= self._priced[experiment]
        return known_enough and round(self._spent + held, 12) < self._limit

    def reserve(self, experiment: str) -> None:
        self._in_flight[experiment] += 1

    def release(self, experiment: str) -> None:
        self._in_flight[experiment] -= 1

    def charge(self, result: AttemptResult, *, guess: bool = False) -> None:
        """Adds a try's cost. An unknown cost stops the run or, with `guess`, counts as the highest so far.

        Guessing is for a try that was refused, as by a rate limit, and for what a resumed run starts with.
        A cost whose price tier is in doubt is charged at its ceiling.
        """
        # What a log says that it cost was not spent by this run.
        own = Spend(cost=0) if result.agent == str(NO_AGENT) else result.spend
        spend = Spend.total([own, result.user_spend])
        if spend.cost_ceiling is not None:
            spend = Spend(cost=spend.cost_ceiling)
        cost, highest = spend.cost, self._highest.get(result.experiment, 0)
        if spend.cost_complete and cost is not None:
            self._priced[result.experiment] += 1
            self._highest[result.experiment] = max(cost, highest)
        elif not spend.cost_complete and guess:
            cost = max(cost or 0, highest)
        elif not spend.cost_complete:
            self._unknown = self._unknown or result.id
        self._spent = round(self._spent + (cost or 0), 12)
