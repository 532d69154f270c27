"""Ties a test to its row in docs/limits.md, and runs niceeval under a memory cap."""

import resource
from functools import partial

from tests.support.suites import Ran, finish

MEMORY_CAP = 2 << 30


def limit(what, figure):
    """Marks a test as that of a row, by the row's two cells. The test must call `run_capped`.

    tests/system/test_limits.py finds these in any test file, and fails for a row that has none.
    """
    return lambda test: test


def run_capped(suite, *arguments, code, env=None, timeout=280) -> Ran:
    """Runs `niceeval ARGUMENTS` with its memory capped, and that of each process that it starts."""
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    ran = finish(suite.start(*arguments, env=env, preexec_fn=cap), timeout=timeout)
    assert ran.code == code, f"exit code {ran.code}, not {code}:\n{ran.output[-5000:]}"
    assert "MemoryError" not in ran.output
    return ran
