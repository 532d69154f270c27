"""Runs tasks in Harbor's format, such as Terminal-Bench's, as evals."""

from niceeval.agents.baselines import nop, oracle
from niceeval.tasks.evals import harbor_tasks

__all__ = ["harbor_tasks", "nop", "oracle"]
