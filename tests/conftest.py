import signal

import pytest
from hypothesis import settings

from tests.support.suites import Suite

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# `&` and `nohup` make pytest ignore these. What the tests start would inherit that, but not a handler.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def suite(tmp_path):
    return Suite.scripted(tmp_path / "suite")
