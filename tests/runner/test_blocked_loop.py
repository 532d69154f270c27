"""Whose fault a blocked event loop is."""

from pathlib import Path
from traceback import StackSummary

import pytest

from niceeval.context import log_replay
from niceeval.runner.blocked_loop import _in_our_import

EVAL, OURS, IMPORT = "/suite/evals/a_eval.py", log_replay.__file__, "<frozen importlib._bootstrap>"


@pytest.mark.parametrize(
    ("files", "ours"),
    [
        ([OURS, EVAL, OURS, IMPORT, "/lib/big.py"], True),
        ([OURS, EVAL, IMPORT, "/lib/big.py"], False),
        ([OURS, EVAL, OURS, "/lib/predicate.py", IMPORT], False),
        ([OURS, IMPORT, EVAL], False),
    ],
)
def test_an_eval_is_not_blamed_for_a_library_that_niceeval_imports(files, ours):
    stack = StackSummary.from_list([(file, 1, "f", "") for file in files])
    assert _in_our_import(Path("/suite"), stack) == ours
