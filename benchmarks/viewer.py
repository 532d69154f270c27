"""How long the overview of a run of 10,000 attempts takes to show in Chromium, beside that of 100.

python -m benchmarks.viewer [--rounds N] [--attempts N]

Each attempt is its own eval, which is the most work for the overview, and has a transcript.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from niceeval.model import Assertion, Evidence
from niceeval.model.events import ActionCalled, ActionResult, Message
from tests.support.stored import attempt, store_run
from tests.support.suites import Suite
from tests.view.browsing import PULSE, serving
from tests.view.writing import edit_run, store_evidence

SMALL = 100
TARGET = 3

# Resolves with the clock's time once a frame that holds the grid has been painted.
SHOWN = """window.shown = new Promise((done) => new MutationObserver((_, watch) => {
    if (!document.querySelector(".grid [data-row]")) return;
    watch.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(Date.now() / 1000)));
}).observe(document, { childList: true, subtree: true }))"""


def make_suite(root: Path, size: int) -> Suite:
    passed = Assertion(name="called_tool(lookup)", outcome="passed", score=1, location="evals/a_eval.py:9")
    failed = passed.model_copy(update={"outcome": "failed", "score": 0, "detail": "no call had that input"})
    results = [
        attempt(
            f"orders/status/{n}",
            "passed" if n % 5 else "failed",
            tokens=1000 + n,
            estimated_cost_usd=0.01,
            duration_ms=500 + n,
            assertions=[passed, passed, passed if n % 5 else failed],
        )
        for n in range(size)
    ]
    run = store_run(root, "run", results)
    about = {"description": "Looks an order up.", "tags": ["orders"], "file": "evals/a_eval.py", "line": 5}
    edit_run(run, evals=[{"id": result.id, **about} for result in results])
    events = [
        Message(role="user", text="Where is my order?", turn=1),
        ActionCalled(call_id="c", name="lookup", input={"order": 1042}, turn=1),
        ActionResult(call_id="c", status="completed", output="a line of output\n" * 60, turn=1),
        Message(text="It is on its way.", turn=1),
    ]
    for result in results:
        store_evidence(run, result, Evidence(events=[*events]))
    suite = Suite(root)
    for out in ("site", "report.html"):
        suite.run("view", "--out", out, code=0, timeout=1200)
    return suite


def shown_at(browser: Browser, url: str) -> tuple[float, float]:
    """When a fresh tab asked for the page, and when it showed the overview."""
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(SHOWN)
        fetched: list[str] = []
        page.on("request", lambda request: fetched.append(request.url))
        asked = time.time()
        page.goto(url, wait_until="commit")
        shown = page.evaluate("window.shown")
    fetched = [each for each in fetched if not each.endswith(PULSE)]
    assert len(fetched) <= 4, f"more than the page, the index, the run and the history: {fetched}"
    return asked, shown


def measure(browser: Browser, suite: Suite) -> Iterator[tuple[str, float]]:
    def load(url: str) -> float:
        asked, shown = shown_at(browser, url)
        return shown - asked

    started = time.time()
    with serving(suite.start("view", "--port", 0)) as url:
        listening = time.time() - started
        yield "from typing `niceeval view`", listening + load(url)
        yield "served, on reload", load(url)
        (suite.root / ".niceeval/run/attempts.jsonl").touch()
        yield "served, once the run has changed", load(url)
    yield "exported folder", load((suite.root / "site/index.html").as_uri())
    yield "exported file", load((suite.root / "report.html").as_uri())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--attempts", type=int, default=10_000)
    options = parser.parse_args()
    sizes = SMALL, options.attempts
    times: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        suites = [make_suite(Path(folder, str(at)), size) for at, size in enumerate(sizes)]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(options.rounds):
            for at, suite in enumerate(suites):
                for name, seconds in measure(browser, suite):
                    times[name][at].append(seconds)
        browser.close()
    print(f"{'overview shown, median':<36}{sizes[0]:>10,}{sizes[1]:>10,}{'ratio':>8}")
    for name, both in times.items():
        small, large = map(statistics.median, both)
        print(f"{name:<36}{small * 1000:7.0f} ms{large * 1000:7.0f} ms{large / small:8.2f}")
    print(f"target: a ratio of at most {TARGET}")


if __name__ == "__main__":
    main()
