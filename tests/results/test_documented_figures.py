import re

from niceeval.terminal.figures import percent, rate_range
from tests.support import pages
from tests.support.stored import attempts, summary_of
from tests.support.suites import Suite
from tests.support.system import REPO


def test_compare_stops_the_quickstarts_flawed_variant_and_lets_a_rerun_by(tmp_path):
    suite = Suite.example("quickstart", tmp_path)
    pages.check_commands("compare.md", suite)
    first = suite.latest.id
    suite.run("exp", "local", "--json", "head.json", code=0)
    assert suite.run("compare", first, "head.json", "--markdown", code=0).stdout.startswith("**No clear")


def test_the_quickstart_runs_in_shards(tmp_path):
    pages.check_commands("ci.md", Suite.example("quickstart", tmp_path))


def test_the_table_of_intervals():
    rows = re.findall(r"\| (\d+) of (\d+) \| (.+) \| (.+) \|", (REPO / "docs/statistics.md").read_text())
    assert rows
    for passed, evals, rate, interval in rows:
        results = attempts("P " * int(passed) + "F " * (int(evals) - int(passed)))
        found = summary_of(results).experiments[0].statistics
        assert (percent(found.pass_rate), rate_range(found.interval)) == (rate, interval)
