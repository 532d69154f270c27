"""A suite's files: what they define, and how they are found."""

from niceeval.project.adapters import Tls, endpoint, launch
from niceeval.project.datasets import load_cases
from niceeval.project.definitions import (
    Config,
    Experiment,
    define_config,
    define_eval,
    define_experiment,
)
from niceeval.project.discovery import Eval, Suite
from niceeval.project.logs import load_conversations

__all__ = [
    "Config",
    "Eval",
    "Experiment",
    "Suite",
    "Tls",
    "define_config",
    "define_eval",
    "define_experiment",
    "endpoint",
    "launch",
    "load_cases",
    "load_conversations",
]
