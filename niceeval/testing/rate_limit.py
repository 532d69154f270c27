"""A limit on the requests in any one minute."""

import math
from collections import deque


class RateLimit:
    """Admits at most `per_minute` requests in any 60 seconds. A refused request does not count."""

    def __init__(self, per_minute: int) -> None:
        if per_minute < 1:
            raise ValueError(f"requests_per_minute must be 1 or more, not {per_minute}")
        self._admitted: deque[float] = deque(maxlen=per_minute)

    def wait(self, now: float) -> int:
        """0 if a request at the time `now` is admitted, else the whole seconds until one would be."""
        if len(self._admitted) == self._admitted.maxlen and now < self._admitted[0] + 60:
            return math.ceil(self._admitted[0] + 60 - now)
        self._admitted.append(now)
        return 0
