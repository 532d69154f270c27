"""`oracle()` and `nop()`: the two agents that show whether an eval can be passed, and can be failed."""

import sys

from niceeval.model import Launch
from niceeval.model.solutions import SolutionRunner
from niceeval.project import launch

_COMMAND = (sys.executable, "-P", "-m", "niceeval.agents.adapters.baselines")


def oracle() -> Launch:
    """Runs the eval's reference solution in the sandbox, with no model and at no cost.

    The solution is `define_eval(solution=)`, or a task's `solution/solve.sh`. Its exit code is ignored. An
    eval that has none is errored. Results are never reused.
    """
    made = launch(*_COMMAND, "oracle")
    return SolutionRunner(made.argv, made.cwd)


def nop() -> Launch:
    """Answers every turn at once and changes nothing. An eval that it passes checks too little."""
    return launch(*_COMMAND, "nop")
