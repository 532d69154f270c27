"""Runs suites on the real coding agents, which are installed first and then cut off from the network."""

import importlib
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from niceeval.agents.install import fill
from niceeval.agents.options import Options
from tests.support.offline import Finished, run_offline
from tests.support.system import need
from tests.support.toolchains import TOOLS, node22, python312

SUITE = Path(__file__).with_name("suite")
CACHE = TOOLS / "niceeval-cache"


def package(agent, **options):
    adapter = importlib.import_module(f"niceeval.agents.adapters.{agent}").Adapter
    return adapter.package(Options.of(agent, options))


def install(agent, **options):
    """Fills the shared folder as a first run with a network would."""
    path = os.pathsep.join([str(node22()), str(python312()), os.environ["PATH"]])
    with mock.patch.dict(os.environ, PATH=path, NICEEVAL_CACHE=str(CACHE)):
        fill(package(agent, **options), "python3.12" if agent == "bub" else "")


@dataclass
class Run:
    finished: Finished
    folder: Path
    summary: dict

    def result(self, id):
        [result] = [result for result in self.summary["results"] if result["id"] == id]
        return result

    def stored(self, id, name):
        return json.loads((self.folder / self.result(id)["artifactsDir"] / name).read_text())

    @property
    def outcomes(self):
        return {result["id"]: result["outcome"] for result in self.summary["results"]}

    @property
    def tokens(self):
        names = "inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"
        return [self.summary["usage"][name] or 0 for name in names]

    @property
    def tokens_sent(self):
        sent = self.finished.tokens
        return [sent.input, sent.output, sent.cache_read, sent.cache_write]


def copy_suite(tmp_path, source=SUITE):
    return Path(shutil.copytree(source, tmp_path / "suite", ignore=shutil.ignore_patterns(".niceeval")))


def offline(suite, *argv, script="model.py", env=None):
    need("bwrap")
    tools = [node22(), python312()]
    variables = {"NICEEVAL_CACHE": CACHE, "TOOLCHAINS": ":".join(str(folder.parent) for folder in tools)}
    return run_offline(*argv, script=suite / script, cwd=suite, path=tools, env=variables | (env or {}))


def exp(suite, *arguments, **options):
    return stored(suite, offline(suite, "niceeval", "exp", *arguments, **options))


def stored(suite, finished):
    summaries = sorted(suite.glob(".niceeval/*/summary.json"))
    assert summaries, finished.output
    print(finished.output)
    return Run(finished, summaries[-1].parent, json.loads(summaries[-1].read_text()))
