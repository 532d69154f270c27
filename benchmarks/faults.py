"""The seeded fault test, over many seeds.

python -m benchmarks.faults [--seeds N] [--first SEED] [--jobs N] [--log FILE] [--keep FOLDER]

It needs Linux with bubblewrap and BusyBox, and root for the seeds that use Docker. A seed fixes the
scenario and its faults; what the processes are doing at that instant varies. Seeds that run at once share
no process, file or Docker engine. It exits 1 if any invariant broke.

With --log, the same command continues a run that was stopped, and `--seeds 0` only sums up the log.
"""

import argparse
import json
import signal
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from tests.support.sandboxes import Engine, docker_engine
from tests.system.faults.scenario import Scenario
from tests.system.faults.seeds import run_trial

Report = dict[str, Any]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="how many seeds run at once")
    parser.add_argument("--log", type=Path, help="a file for each seed's report; seeds in it are not run")
    parser.add_argument("--keep", help="where to keep the files of each seed that breaks an invariant")
    options = parser.parse_args()
    # So that the running seeds end, and the engines are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    reports = {report["seed"]: report for report in map(json.loads, lines)}
    seeds = [seed for seed in range(options.first, options.first + options.seeds) if seed not in reports]
    for report in run_seeds(seeds, options.jobs, options.keep):
        reports[report["seed"]] = report
        if options.log:
            with options.log.open("a") as log:
                print(json.dumps(report), file=log)
        verdict = "BROKEN" if report["broken"] else "ok"
        line = f"{report['seed']:4} {verdict:6} {report['seconds']:5.1f} s  {'; '.join(report['faults'])}"
        print(line, *report["broken"], sep="\n     ", flush=True)
    if reports:
        sum_up(reports)
    return any(report["broken"] for report in reports.values())


def sum_up(reports: dict[int, Report]) -> None:
    scenarios = {seed: Scenario.of(seed) for seed in reports}
    seconds = [report["seconds"] for report in reports.values()]
    broken = sorted(seed for seed, report in reports.items() if report["broken"])
    print(f"\n{len(reports)} seeds, {len(broken)} broken {broken or ''}")
    print(f"{sum(report['lives'] for report in reports.values())} starts of the runner")
    print(f"{statistics.median(seconds):.1f} s a seed at the median, {max(seconds):.1f} s at most")
    tally("sandboxes", [scenario.sandbox or "none" for scenario in scenarios.values()])
    tally(
        "adapters",
        [("launched", "one endpoint", "two replicas")[each.replicas] for each in scenarios.values()],
    )
    tally("models", [way_to_model(scenario) for scenario in scenarios.values()])
    faults = [(scenarios[seed], kind) for seed, report in reports.items() for kind in report["faults"]]
    tally("faults, by target", [target(*each) for each in faults])
    tally("faults", [kind for _, kind in faults])
    hits = [kind for report in reports.values() for kind in report["adapter_hits"]]
    tally("of them hit an adapter with attempts open", hits)
    tally("attempts", [outcome for report in reports.values() for outcome in report["outcomes"]])


def run_seeds(seeds: list[int], jobs: int, keep: str | None) -> Iterator[Report]:
    """Each seed's report, as it ends."""
    engines: SimpleQueue[Engine] = SimpleQueue()

    def run(seed: int) -> Report:
        engine = engines.get() if Scenario.of(seed).needs_docker else None
        began = time.monotonic()
        try:
            return run_trial(seed, engine, keep) | {"seed": seed, "seconds": time.monotonic() - began}
        finally:
            if engine:
                engines.put(engine)

    with ExitStack() as stack:
        for _ in range(min(jobs, sum(Scenario.of(seed).needs_docker for seed in seeds))):
            engines.put(stack.enter_context(docker_engine()))
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        for done in as_completed([pool.submit(run, seed) for seed in seeds]):
            yield done.result()


def way_to_model(scenario: Scenario) -> str:
    if not scenario.gateway:
        return "none"
    return "the gateway, by a tunnel" if scenario.tunnel else "the gateway"


def target(scenario: Scenario, kind: str) -> str:
    if "model" in kind or "mid-request" in kind:
        return "a request through the gateway"
    if "connections" in kind:
        return "an endpoint's connections" if scenario.replicas else "a launched adapter's connections"
    if "runner" in kind and scenario.sandbox == "compose":
        return "the runner, with services"
    return next(word for word in ("runner", "adapter", "service", "disk", "sandbox") if word in kind)


def tally(title: str, values: list[str]) -> None:
    print(f"\n{len(values):5} {title}")
    for value, times in Counter(values).most_common():
        print(f"{times:5}   {value}")


if __name__ == "__main__":
    sys.exit(main())
