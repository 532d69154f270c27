"""An attempt's clock, driven by a clock that the test moves."""

import asyncio
import time

import pytest

from niceeval.model import AttemptError
from niceeval.runner.deadline import Deadline, interrupted


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock of both the deadline and the event loop, and lets due timers fire."""
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    async def wait(seconds):
        now[0] += seconds
        for _ in range(3):
            await asyncio.sleep(0)

    return wait


async def test_time_adds_up_over_steps_and_not_between_them(wait):
    deadline = Deadline(10)
    async with deadline.step("in setup"):
        await wait(6)
    await wait(100)
    with pytest.raises(AttemptError, match="timed out after 10 s in the eval") as raised:
        async with deadline.step("in the eval"):
            await wait(3)
            assert not deadline.overdue
            await wait(2)
    assert (raised.value.kind, round(deadline.used)) == ("timeout", 11)


async def test_the_clock_stands_until_the_last_pause_ends(wait):
    deadline = Deadline(10)
    async with deadline.step("in the eval"):
        with deadline.paused():
            with deadline.paused():
                await wait(100)
            await wait(100)
        await wait(9)
    assert round(deadline.used) == 9


async def test_an_abort_ends_a_paused_step_and_every_later_one_with_the_first_error(wait):
    deadline, first = Deadline(10), interrupted()
    with pytest.raises(AttemptError) as raised, deadline.paused():
        async with deadline.step("waiting"):
            deadline.abort(first)
            deadline.abort(AttemptError("adapter", "lost"))
            await wait(0)
    with pytest.raises(AttemptError) as again:
        async with deadline.step("in the eval"):
            pytest.fail("the step began")
    assert raised.value is again.value is first


async def test_a_timeout_of_the_evals_own_is_not_the_attempts():
    with pytest.raises(TimeoutError):
        async with Deadline(10).step("in the eval"):
            raise TimeoutError
