"""Runs suites on the real coding agents, which are installed first and then cut off from the network."""

import importlib
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from niceeval.agents.options import Options
from niceeval.agents.platforms import this_machine
from niceeval.agents.shared_copies import fill
from niceeval.results import Run, open_results
from niceeval.testing import Tokens
from tests.support.offline import Finished, run_offline
from tests.support.system import need
from tests.support.toolchains import TOOLS, node22, python312, ripgrep

SUITE = Path(__file__).with_name("suite")
CACHE = TOOLS / "niceeval-cache"
SLOW = [pytest.mark.slow, pytest.mark.timeout(1800)]
AGENTS = ["claude_code", "codex", "bub", "pi", "opencode", "gemini"]


def adapter(agent):
    return importlib.import_module(f"niceeval.agents.adapters.{agent}").Adapter


def package(agent, **options):
    return adapter(agent).package(Options.of(agent, options))


def install(*agents):
    """Fills the shared folder as a first run with a network would."""
    path = os.pathsep.join(map(str, [node22(), python312(), Path(sys.executable).parent, os.environ["PATH"]]))
    with mock.patch.dict(os.environ, PATH=path, NICEEVAL_CACHE=str(CACHE)):
        this_machine.cache_clear()
        for agent in agents:
            if agent == "bub":
                fill(package(agent, plugins=[SUITE / "bub_plugin"]), this_machine())
            else:
                fill(package(agent), this_machine())


@dataclass
class Ran:
    finished: Finished
    run: Run

    def result(self, id, experiment=""):
        [result] = [a for a in self.run.attempts if a.id == id and a.experiment.endswith(experiment)]
        return result

    def evidence(self, *which):
        return self.run.evidence(self.result(*which))

    def requests(self, tag):
        return [r for r in self.finished.requests if tag in json.dumps(r["conversation"]["messages"])]


def counts(*results):
    names = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
    return [sum(getattr(result.usage, name) or 0 for result in results) for name in names]


def sent(requests):
    total = sum((Tokens(**request["tokens"]) for request in requests), Tokens())
    return [total.input, total.output, total.cache_read, total.cache_write]


def copy_suite(folder, source=SUITE):
    return Path(shutil.copytree(source, folder / "suite", ignore=shutil.ignore_patterns(".niceeval")))


def offline(suite, *argv, script="model.py", env=None):
    need("bwrap")
    tools = [node22(), python312(), ripgrep()]
    variables = {"NICEEVAL_CACHE": CACHE, "TOOLCHAINS": ":".join(str(folder.parent) for folder in tools)}
    path = [Path(sys.executable).parent, *tools]
    finished = run_offline(
        *argv, script=suite / script, cwd=suite, path=path, env=variables | (env or {}), timeout=900
    )
    print(finished.output)
    return finished


def exp(suite, *arguments, **options):
    return Ran(offline(suite, "niceeval", "exp", *arguments, **options), open_results(suite).run())
