"""Prints a report on a suite's stored results: python report.py [SUITE]"""

import sys

import pandas as pd

from niceeval.model.text import printable
from niceeval.results import Results, ResultsError, open_results


def history(results: Results) -> pd.DataFrame:
    """Rates and intervals come from the summary, so that they agree with every other report."""
    return pd.DataFrame(
        {
            "run": run.id,
            "experiment": experiment.id,
            "pass rate": stats.pass_rate,
            "low": stats.interval.low,
            "high": stats.interval.high,
            "cost each": stats.cost_usd.value,
        }
        for run in results
        for experiment in run.summary.experiments
        if (stats := experiment.statistics).interval
    )


def slowest(results: Results) -> pd.DataFrame:
    attempts = pd.DataFrame(results.attempt_rows(), columns=["experiment", "eval_id", "duration_ms"])
    medians = attempts.groupby(["experiment", "eval_id"], as_index=False).median()
    return medians.sort_values("duration_ms", ascending=False).head(5)


def most_missed(results: Results) -> pd.DataFrame:
    assertions = pd.DataFrame(results.assertion_rows(), columns=["experiment", "name", "outcome"])
    return assertions[assertions.outcome != "passed"].value_counts().head(10).reset_index()


def main(suite: str = ".") -> None:
    results = open_results(suite)
    latest = results.run()
    for title, section in (("History", history), ("Slowest evals", slowest), ("Most missed", most_missed)):
        table = section(results).round(4).astype(object).fillna("unknown")
        print(printable(f"{title}\n{'none' if table.empty else table.to_string(index=False)}\n"))
    for notice in (*latest.notices, *results.unreadable.values()):
        print(printable(notice), file=sys.stderr)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except ResultsError as error:
        sys.exit(printable(str(error)))
