"""Whether an SDK's memory stays flat over many attempts.

python -m benchmarks.sdk_memory [--attempts N] [SDK...]

The runner's own client drives each scripted agent. Attempts end in each way that they can, and the
connections are replaced every so often, as when one suite follows another. Needs Linux, for /proc.
"""

import argparse
import asyncio
import re
import statistics
from contextlib import suppress
from pathlib import Path

from niceeval.client import Adapter, AttemptStart, Lease
from niceeval.model import AttemptError, Endpoint, ExperimentInfo, Transcript, TurnRecord
from niceeval.model.turns import OpenCalls
from tests.support.sdks import SDKS, Served
from tests.support.steps import call, do, say, script, usage

WIDTH = 20
SAMPLES = 40
WORK = (do("mask", text="secret"), *call("search", {"q": "x"}, "y" * 4000), usage(), say("done"))
REMEMBER = (do("commit", items=["z" * 4000]), do("hold", value="z" * 4000), do("attach", name="a", text="b"))


def turn(number: int, *steps: object) -> TurnRecord:
    return TurnRecord(session="main", turn=number, text=script(*steps))


async def attempt(adapter: Adapter, number: int) -> None:
    """One in ten throws, and one in ten is cancelled mid-turn."""
    transcript, calls = Transcript(), OpenCalls()
    start = AttemptStart(ExperimentInfo(id="memory", evals=[]))
    last = {0: do("throw", message="on purpose"), 1: do("sleep", seconds=3600)}.get(number % 10, say("bye"))
    async with adapter.server() as server, Lease(server, start, transcript) as lease:
        await lease.send(first := transcript.begin_turn(turn(1, *WORK, *REMEMBER), calls))
        assert first.record.status == "completed"
        second = transcript.begin_turn(turn(2, usage(), last), calls)
        with suppress(*[AttemptError] if last["do"] == "throw" else []):
            await lease.send(second, enough=lambda: last["do"] == "sleep")


async def batch(address: str, size: int) -> None:
    adapter, numbers = Adapter(Endpoint((address,))), iter(range(size))

    async def work() -> None:
        for number in numbers:
            await attempt(adapter, number)

    try:
        await asyncio.gather(*(work() for _ in range(WIDTH)))
    finally:
        await adapter.close()


def resident_mib(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


async def measure(sdk: str, attempts: int) -> None:
    size, samples = attempts // SAMPLES, []
    with Served(sdk) as served:
        idle = resident_mib(served.process.pid)
        for _ in range(SAMPLES):
            await batch(served.address, size)
            samples.append(resident_mib(served.process.pid))
        assert served.counts()["open"] == 0
    # A garbage collector's heap swings, and takes a while to find its size.
    step = SAMPLES // 4
    quarters = [statistics.median(samples[first : first + step]) for first in range(0, SAMPLES, step)]
    growth = (quarters[3] - quarters[2]) * 2**20 / (step * size)
    print(f"{sdk:8}{idle:7.1f}{''.join(f'{each:7.1f}' for each in quarters)}{growth:+11.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sdks", nargs="*", metavar="SDK", default=SDKS, help=f"any of {', '.join(SDKS)}")
    parser.add_argument("--attempts", type=int, default=20_000)
    options = parser.parse_args()
    if options.attempts < SAMPLES or not set(options.sdks) <= set(SDKS):
        parser.error(f"give at least {SAMPLES} attempts, and SDKs from {', '.join(SDKS)}")
    print(f"Resident MiB: idle, then the median of each quarter of {options.attempts:,} attempts.")
    print(f"{'':8}{'idle':>7}{'1st':>7}{'2nd':>7}{'3rd':>7}{'4th':>7}  B/attempt, 3rd to 4th")
    for sdk in options.sdks:
        asyncio.run(measure(sdk, options.attempts))


if __name__ == "__main__":
    main()
