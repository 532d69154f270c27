"""The seeded fault test, over many seeds.

python -m benchmarks.faults [--seeds N] [--first SEED] [--keep FOLDER]

It needs Linux with bubblewrap, and root for the seeds that use Docker. A seed fixes the scenario and its
faults; what the processes are doing at that instant varies. It exits 1 if any invariant broke.
"""

import argparse
import statistics
import sys
import time
from collections import Counter
from contextlib import nullcontext

from tests.support.sandboxes import docker_engine
from tests.system.faults.scenario import Scenario
from tests.system.faults.trial import run_trial


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--keep", help="where to keep the files of each seed that breaks an invariant")
    options = parser.parse_args()
    scenarios = {seed: Scenario.of(seed) for seed in range(options.first, options.first + options.seeds)}
    reports, seconds = {}, []
    with_docker = any(scenario.sandbox == "docker" for scenario in scenarios.values())
    with docker_engine() if with_docker else nullcontext() as engine:
        for seed in scenarios:
            began = time.monotonic()
            report = reports[seed] = run_trial(seed, engine, options.keep)
            seconds.append(time.monotonic() - began)
            verdict = "BROKEN" if report["broken"] else "ok"
            print(f"{seed:4} {verdict:6} {seconds[-1]:5.1f} s  {'; '.join(report['faults'])}", flush=True)
            for text in report["broken"]:
                print(f"     {text}", flush=True)
    broken = [seed for seed, report in reports.items() if report["broken"]]
    print(f"\n{len(reports)} seeds, {len(broken)} broken {broken or ''}")
    print(f"{sum(report['lives'] for report in reports.values())} starts of the runner")
    print(f"{statistics.median(seconds):.1f} s a seed at the median, {max(seconds):.1f} s at most")
    tally("sandboxes", [scenario.sandbox or "none" for scenario in scenarios.values()])
    tally(
        "adapters",
        [("launched", "one endpoint", "two replicas")[each.replicas] for each in scenarios.values()],
    )
    tally("faults", [kind for report in reports.values() for kind in report["faults"]])
    tally("attempts", [outcome for report in reports.values() for outcome in report["outcomes"]])
    return bool(broken)


def tally(title: str, values: list[str]) -> None:
    print(f"\n{len(values):5} {title}")
    for value, times in Counter(values).most_common():
        print(f"{times:5}   {value}")


if __name__ == "__main__":
    sys.exit(main())
