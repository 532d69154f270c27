"""Writes small tasks in Harbor's format."""

from textwrap import dedent

from tests.support.sandboxes import BUSYBOX

REWARD = "/logs/verifier/reward.txt"
CHECK_DONE = f"if [ -e done ]; then echo 1; else echo 0; fi >{REWARD}"


def task(name, toml="", test=CHECK_DONE, solve="touch done", **files):
    """The files of a task below tasks/. Each of `files` replaces or, with None, removes one."""
    own = {
        "task.toml": dedent(toml),
        "instruction.md": "Make the file done.",
        "environment/Dockerfile": f"FROM {BUSYBOX}\nWORKDIR /app\n",
        "tests/test.sh": dedent(test),
        "solution/solve.sh": dedent(solve),
    }
    return {f"tasks/{name}/{path}": text for path, text in (own | files).items() if text is not None}


def bench(suite, *tasks, arguments="", above=""):
    """Gives a suite these tasks, as the eval `bench/t`, and the experiments `oracle` and `nop`."""
    for files in tasks:
        suite.write(files)
    source = f"from niceeval.tasks import *\n{dedent(above)}\nt = harbor_tasks('../tasks', {arguments})\n"
    experiment = (
        "from niceeval import *\nfrom niceeval.agents import *\nexperiment = define_experiment(agent={}())"
    )
    experiments = {f"experiments/{name}.py": experiment.format(name) for name in ("oracle", "nop")}
    return suite.write({"evals/bench_eval.py": source, **experiments})
