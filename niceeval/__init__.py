"""Evals for AI agents in any language. These are the names that a suite imports."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from niceeval.version import __version__ as __version__

# gRPC reads both when first imported: its fork handlers crash some children, and its log repeats our errors.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

if TYPE_CHECKING:
    from niceeval.context import EvalContext, EvalSandbox, Limits, Session, Talk, Turn
    from niceeval.judges import Judge
    from niceeval.library.calls import run, run_async
    from niceeval.llm import Model
    from niceeval.model import UsageError
    from niceeval.project import (
        Tls,
        define_config,
        define_eval,
        define_experiment,
        endpoint,
        launch,
        load_cases,
        load_conversations,
    )
    from niceeval.results.cost import Price
    from niceeval.results.reporter import Reporter
    from niceeval.telemetry import Telemetry
    from niceeval.users import User, UserView

__all__ = [
    "EvalContext",
    "EvalSandbox",
    "Judge",
    "Limits",
    "Model",
    "Price",
    "Reporter",
    "Session",
    "Talk",
    "Telemetry",
    "Tls",
    "Turn",
    "UsageError",
    "User",
    "UserView",
    "define_config",
    "define_eval",
    "define_experiment",
    "endpoint",
    "launch",
    "load_cases",
    "load_conversations",
    "run",
    "run_async",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        """Loads a name when it is first used, so that `--help` and adapters start quickly."""
        if name in __all__:
            homes = (
                "context project judges users llm telemetry model results.cost results.reporter library.calls"
            )
            for home in homes.split():
                if value := getattr(import_module(f"niceeval.{home}"), name, None):
                    globals()[name] = value
                    return value
        raise AttributeError(f"module 'niceeval' has no attribute {name!r}")
