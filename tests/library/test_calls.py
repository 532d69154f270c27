"""`niceeval.run` and `run_async`, called in this process and in others."""

import asyncio
import gc
import os
import re
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

import niceeval
from niceeval.results import open_results
from tests.support.suites import Suite, finish, wait_for
from tests.support.system import REPO

EVALS = """
    import os, helper

    @define_eval(tags=["own"])
    async def sees_its_own(t):
        await t.send("hi")
        t.check((helper.WORD, os.environ["SUITE_WORD"]), equals((t.flags["word"],) * 2))
        os.environ["LEFT_BY_AN_EVAL"] = "1"

    @define_eval
    async def forgets(t):
        await t.send("hi")
        asyncio.sleep(0)
"""
WAITS = """
    from pathlib import Path

    @define_eval
    async def waits(t):
        await t.send("hi")
        Path(__file__).with_name("began").touch()
        while not Path(__file__).with_name("go").exists():
            await asyncio.sleep(0.01)
"""


def suite_of(folder, word):
    suite = Suite.scripted(folder / word).evals(EVALS).experiment(f"flags={{'word': {word!r}}}")
    return suite.write({"helper.py": f"WORD = {word!r}\n", ".env": f"SUITE_WORD={word}\n"})


def outcomes(run):
    return {attempt.id: attempt.outcome for attempt in run.attempts}


def process_state(root):
    return {
        "environment": dict(os.environ),
        "path": list(sys.path),
        "modules": [name for name in sys.modules if re.match("helper$|steps$|evals|experiments", name)],
        "gc": (gc.get_threshold(), gc.get_freeze_count()),
        "warnings": (warnings.showwarning, list(warnings.filters)),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "threads": [each.name for each in threading.enumerate() if re.match("niceeval|reporter", each.name)],
    }


def test_two_suites_keep_apart_and_leave_the_process_as_it_was(tmp_path):
    first, second = suite_of(tmp_path, "one"), suite_of(tmp_path, "two")
    call, before = niceeval.run, process_state(tmp_path)
    for suite in (first, second):
        run = call(suite.root, quiet=True)
        assert outcomes(run) == {"a/sees_its_own": "passed", "a/forgets": "errored"}
        assert "was never awaited" in suite.results["a/forgets"].error
        assert (run.id, run.summary.exit_code) == (open_results(suite.root).run().id, 3)
        assert process_state(tmp_path) == before


def test_a_module_of_the_program_does_not_stand_in_for_the_suites(tmp_path, monkeypatch):
    first, second = suite_of(tmp_path, "one"), suite_of(tmp_path, "two")
    monkeypatch.syspath_prepend(first.root)
    import helper

    try:
        assert outcomes(niceeval.run(second.root, tags="own")) == {"a/sees_its_own": "passed"}
        assert sys.modules["helper"] is helper
    finally:
        del sys.modules["helper"]


def reading(root, module):
    """A suite that reports the module's VALUE as a metric."""
    source = f"from {module} import VALUE\n@define_eval\nasync def e(t):\n    t.metric('value', VALUE)"
    return Suite.scripted(root).experiment(agent="None").evals(f"{source}\n    t.check(1, equals(1))")


def value_in(suite):
    return niceeval.run(suite.root, cached=True, quiet=True).attempts[0].metrics["value"]


@pytest.fixture
def imported(monkeypatch):
    """Imports a module from a folder, as the calling program would."""

    def load(folder, name):
        monkeypatch.syspath_prepend(folder)
        return import_module(name)

    yield load
    for name in [name for name in sys.modules if name.startswith("shop_app")]:
        del sys.modules[name]


def test_nor_does_one_in_a_folder_that_is_no_package(tmp_path, imported):
    first, second = (
        reading(tmp_path / str(n), "shop_app.rules").write({"shop_app/rules.py": f"VALUE = {n}"})
        for n in (1, 2)
    )
    own = imported(first.root, "shop_app.rules")
    assert (value_in(second), sys.modules["shop_app.rules"]) == (2, own)


def test_the_package_around_the_suite_is_imported_afresh_and_its_edits_end_reuse(tmp_path, imported):
    suite = reading(tmp_path / "shop_app/suite", "shop_app")
    suite.write({"../__init__.py": "from shop_app.rules import VALUE", "../rules.py": "VALUE = 1"})
    own = imported(tmp_path, "shop_app.rules")
    for value in (20, 300):
        assert value_in(suite.write({"../rules.py": f"VALUE = {value}"})) == value
    assert niceeval.run(suite.root, cached=True, quiet=True).attempts[0].reused_from
    assert sys.modules["shop_app.rules"] is own


def test_an_edit_within_the_second_of_the_last_takes_effect(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    suite, second = reading(tmp_path, "helper"), time.time() + 3600
    for value in (1, 2):
        suite.write({"helper.py": f"VALUE = {value}"})
        os.utime(suite.root / "helper.py", (second, second))
        assert value_in(suite) == value


async def test_runs_from_threads_and_a_running_loop_at_once(tmp_path):
    first, second, third = (suite_of(tmp_path, word).root for word in ("one", "two", "three"))
    with ThreadPoolExecutor() as pool:
        threaded = pool.submit(niceeval.run, first)
        awaited = asyncio.create_task(niceeval.run_async(second, "local", ["a"], runs=2))
        await asyncio.sleep(0)
        runs = [niceeval.run(third), await awaited, threaded.result()]
    assert [len(run.attempts) for run in runs] == [2, 4, 2]
    assert all(outcomes(run) == {"a/sees_its_own": "passed", "a/forgets": "errored"} for run in runs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"experiments": "lcal"}, "Did you mean 'local'"),
        ({"rnus": 2}, "Did you mean 'runs'"),
        ({"runs": 0}, "runs: Input should be greater than 0"),
        ({"failed": True, "cached": True}, "Give it alone"),
        ({"experiments": ""}, "is empty"),
        ({"experiments": []}, "experiments is empty"),
        ({"evals": []}, "evals is empty"),
        ({"tags": ()}, "tags is empty"),
        ({"root": "absent"}, "absent is not a folder"),
    ],
)
def test_bad_usage_raises_and_stores_nothing(tmp_path, options, message):
    suite, call = suite_of(tmp_path, "one"), niceeval.run
    before = process_state(tmp_path)
    with pytest.raises(niceeval.UsageError, match=message):
        call(**({"root": suite.root} | options))
    assert process_state(tmp_path) == before
    assert not (suite.root / ".niceeval").exists()


def test_results_that_cannot_be_stored_raise_before_anything_runs(tmp_path):
    suite = Suite.scripted(tmp_path).evals(WAITS).write({".niceeval": "a file in the way"})
    with pytest.raises(OSError, match="Results cannot be stored"):
        niceeval.run(suite.root)
    assert "Nothing ran" in suite.run("exp", code=3).stderr
    assert not (suite.root / "evals/began").exists()


def test_it_takes_every_flag_of_exp():
    from inspect import signature

    from niceeval.cli.exp import command
    from niceeval.library.options import RunKeywords

    flags = set(signature(command).parameters) - {"resume_run"}  # The value of `--resume=RUN`.
    # `--flag` is `flags=`, and a watch never returns a run.
    flags = flags - {"flag", "watch", "watch_path"} | {"flags"}
    assert flags <= {*RunKeywords.__annotations__, "experiments", "evals", "dry"}


def test_an_eval_can_neither_exit_the_program_nor_start_a_run(tmp_path):
    suite = Suite.scripted(tmp_path).evals("""
        import niceeval, sys

        @define_eval
        async def exits(t):
            sys.exit(0)

        @define_eval
        async def nests(t):
            await niceeval.run_async()
    """)
    assert set(outcomes(niceeval.run(suite.root)).values()) == {"errored"}
    assert "cannot start a run" in suite.results["a/nests"].error


async def test_cancelling_stores_the_run_so_that_it_can_be_resumed(tmp_path):
    suite = Suite.scripted(tmp_path).evals(WAITS)
    running = asyncio.create_task(niceeval.run_async(suite.root))
    await asyncio.to_thread(wait_for, (suite.root / "evals/began").exists)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert suite.latest.summary.exit_code == 130
    (suite.root / "evals/go").touch()
    assert outcomes(await niceeval.run_async(suite.root, resume=True)) == {"a/waits": "passed"}


@pytest.mark.parametrize("call", ["niceeval.run()", "asyncio.new_event_loop().run_until_complete(cell())"])
def test_ctrl_c_stores_the_run_and_is_then_raised(tmp_path, call):
    suite = Suite.scripted(tmp_path).evals(WAITS)
    program = "import asyncio, niceeval\nasync def cell(): niceeval.run()\n"
    program += f"try: {call}\nexcept KeyboardInterrupt: print('went on')"
    process = subprocess.Popen([sys.executable, "-c", program], cwd=suite.root, stdout=-1, text=True)
    wait_for((suite.root / "evals/began").exists)
    process.send_signal(signal.SIGINT)
    ran = finish(process, None)
    assert (ran.code, ran.stdout.splitlines()[-1]) == (0, "went on")
    assert suite.results["a/waits"].error_kind == "interrupted"


def test_the_documented_script(tmp_path):
    suite = Suite.example("quickstart", tmp_path)
    script = re.search("```python\n(.*?)```", (REPO / "docs/library.md").read_text(), re.DOTALL)[1]
    ran = subprocess.run([sys.executable, "-c", script], cwd=suite.root, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.endswith("".join(f"{each.id} passed\n" for each in suite.latest.attempts))


def test_both_calls_work_in_a_notebook(tmp_path, monkeypatch):
    from jupyter_client.manager import run_kernel

    first, second = suite_of(tmp_path, "one"), suite_of(tmp_path, "two")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    cell = f"""
import niceeval
runs = [await niceeval.run_async({str(first.root)!r}), niceeval.run({str(second.root)!r})]
print([sorted(attempt.outcome for attempt in run.attempts) for run in runs])
"""
    messages = []
    with run_kernel(startup_timeout=120) as kernel:
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
    assert reply["content"]["status"] == "ok", reply
    printed = "".join(each["content"]["text"] for each in messages if each["msg_type"] == "stream")
    assert printed.endswith("[['errored', 'passed'], ['errored', 'passed']]\n")
    assert "a/sees_its_own" in str([each["content"] for each in messages])
