"""Each SDK passes the one list of cases."""

import pytest

from niceeval.conformance.case import load_cases
from tests.support.sdks import SDKS, scripted_command


@pytest.mark.parametrize("sdk", SDKS)
def test_the_scripted_agent_passes(sdk, suite):
    ran = suite.run("conformance", "--scripted", "--", *scripted_command(sdk), code=0, timeout=290)
    # serving/busy covers the first, and tests/client/test_frozen.py runs the second.
    skipped = ("setup/max_concurrency", "runner/frozen")
    wanted = [("-" if case.name in skipped else "✓", case.name) for case in load_cases(scripted=True)]
    *lines, _, total = ran.stdout.splitlines()
    assert [tuple(line.split()[:2]) for line in lines] == wanted
    assert (total, ran.stderr) == (f"{len(wanted) - 2} passed, 2 skipped", "")
