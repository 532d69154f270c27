"""How soon an open page shows each new result of a large run, and how much watching slows the run.

python -m benchmarks.live [--rounds N] [--attempts N]

The run is that of the speed benchmark, whose agent answers at once, so it uses all the processor time that
it can get. The server and Chromium share the machine with it. Watched and unwatched runs alternate.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.suites import Suite
from tests.view.browsing import serving

SUITE = Path(__file__).parent / "speed/suite"
TARGET_SECONDS, TARGET_SLOWDOWN = 2, 0.1

Counts = list[tuple[float, float]]
"""Times on the clock, each with how many attempts had finished."""

# Notes what each painted frame has: in "Running now", and in the table of evals, where all of them pass.
SHOWN = """window.shown = { progress: [], table: [] };
new MutationObserver(() => {
    const passed = document.querySelector("button[value=passed] .count");
    const table = Number(passed?.textContent.replaceAll(",", "") ?? 0);
    const progress = Math.max(table, document.querySelector("progress")?.value ?? 0);
    requestAnimationFrame(() => setTimeout(() => {
        shown.progress.push([Date.now() / 1000, progress]);
        shown.table.push([Date.now() / 1000, table]);
    }));
}).observe(document, { childList: true, subtree: true })"""


def run(suite: Suite, attempts: int) -> tuple[float, Counts]:
    """Returns the seconds that the run took, and when its results reached the disk."""
    stored: Counts = []
    offset = lines = 0
    began = time.time()
    env = {"BENCH_CASES": str(attempts)}
    with suite.start(
        "exp", "--quiet", "--max-concurrency", 64, env=env, stdout=subprocess.DEVNULL, stderr=None
    ) as process:
        while process.poll() is None:
            time.sleep(0.05)
            for path in suite.root.glob(".niceeval/*/attempts.jsonl"):
                with path.open("rb") as file:
                    file.seek(offset)
                    if added := file.read():
                        offset, lines = offset + len(added), lines + added.count(b"\n")
                        stored.append((time.time(), lines))
    seconds = time.time() - began
    assert len(suite.latest.attempts) == attempts
    return seconds, stored


def watched(suite: Suite, attempts: int) -> tuple[float, dict[str, list[float]]]:
    """Returns the seconds that the run took, and how long each batch of results took to show in each part."""
    with serving(suite.start("view", "--port", 0)) as url, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.add_init_script(SHOWN)
        page.goto(url)
        page.get_by_text("No results yet").wait_for()
        seconds, stored = run(suite, attempts)
        page.wait_for_function("all => shown.table.at(-1)[1] === all", arg=attempts, timeout=120_000)
        shown: dict[str, Counts] = page.evaluate("shown")
    return seconds, {
        part: [next(then for then, done in frames if done >= lines) - at for at, lines in stored]
        for part, frames in shown.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--attempts", type=int, default=10_000)
    options = parser.parse_args()
    alone, beside = [], []
    delays: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(options.rounds):
            first, second = (Suite(shutil.copytree(SUITE, Path(folder, f"{number}{side}"))) for side in "ab")
            alone.append(run(first, options.attempts)[0])
            seconds, waits = watched(second, options.attempts)
            beside.append(seconds)
            for part, each in waits.items():
                delays[part] += each
    unwatched, with_page = statistics.median(alone), statistics.median(beside)
    print(f"{options.attempts:,} attempts, median: {unwatched:.1f} s unwatched, {with_page:.1f} s watched")
    print(f"slowed by {with_page / unwatched - 1:.1%}; target: under {TARGET_SLOWDOWN:.0%}")
    for part, each in delays.items():
        print(f"a result is in the {part} after {statistics.median(each):.2f} s, at worst {max(each):.2f} s")
    print(f"target: on the page within {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
