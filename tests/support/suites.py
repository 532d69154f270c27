"""Writes small suites and runs the real command line on them."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from niceeval.results import open_results
from tests.support.system import REPO

EVAL_IMPORTS = (
    "import asyncio, re\nfrom niceeval import *\nfrom niceeval.expect import *\nfrom steps import *\n"
)
EXPERIMENT_IMPORTS = (
    "from niceeval import *\nfrom niceeval.sandbox import bubblewrap, docker, host\nfrom steps import *\n"
)


@dataclass(frozen=True)
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr


class Suite:
    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def scripted(cls, root):
        """A suite with `steps.py`, and an experiment `local` on the Python SDK's scripted agent."""
        suite = cls(root)
        suite.write({"steps.py": (REPO / "tests/support/steps.py").read_text()})
        return suite.experiment()

    @classmethod
    def example(cls, name, root):
        """A copy of a folder of examples/."""
        ignore = shutil.ignore_patterns(".niceeval", "__pycache__", "node_modules")
        return cls(shutil.copytree(REPO / "examples" / name, root, ignore=ignore, dirs_exist_ok=True))

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text))
        return self

    def evals(self, source, name="a"):
        """Writes evals/NAME_eval.py. The source needs no imports, and starts at line 5."""
        return self.write({f"evals/{name}_eval.py": EVAL_IMPORTS + dedent(source).lstrip("\n")})

    def experiment(self, options="", name="local", agent="scripted()"):
        line = f"experiment = define_experiment(agent={agent}, {options})\n"
        return self.write({f"experiments/{name}.py": EXPERIMENT_IMPORTS + line})

    def config(self, options):
        return self.write({"niceeval_config.py": f"{EXPERIMENT_IMPORTS}config = define_config({options})\n"})

    def start(self, *arguments, env=None, **options):
        """The running command, with text pipes. The caller ends it."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, "-m", "niceeval", *map(str, arguments)],
            cwd=self.root,
            env=inherited | {"COLUMNS": "120"} | (env or {}),
            text=True,
            **(pipes | options),
        )

    def run(self, *arguments, code=None, env=None, input="", timeout=200):
        """Runs `niceeval ARGUMENTS`, and asserts the exit code if one is given."""
        ran = finish(self.start(*arguments, env=env), input, timeout)
        assert code in (None, ran.code), f"exit code {ran.code}, not {code}:\n{ran.output}"
        return ran

    @property
    def latest(self):
        return open_results(self.root).run()

    @property
    def results(self):
        """The latest run's attempts by eval id, for runs with one attempt of each."""
        return {attempt.id: attempt for attempt in self.latest.attempts}


def finish(process, input="", timeout=200):
    with process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        finally:
            process.kill()
    return Ran(process.returncode, stdout or "", stderr or "")


def wait_for(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value
