"""The order of an attempt's steps, and what is left of its sandbox however it ends."""

import json
import re
import signal
import subprocess

import pytest

from tests.support.sandboxes import processes_with
from tests.support.suites import finish, wait_for
from tests.support.system import need

SANDBOXED = 'scripted(SCRIPTED_KIND="sandbox")'


def test_the_order_of_steps_and_their_cleanup(suite, temporary):
    adapter = """
        from niceeval_sdk import Turn, define_sandbox_agent, serve

        async def step(ctx, name):
            await ctx.sandbox.shell(f"echo {name} >> {ctx.fixture}")
            if ctx.eval_id.endswith(name):
                raise RuntimeError(name)

        async def send(input, ctx):
            await step(ctx, "send")
            return Turn()

        async def setup(ctx):
            await step(ctx, "Setup")

        async def teardown(ctx):
            await step(ctx, "Teardown")

        serve(define_sandbox_agent(name="steps", send=send, setup=setup, teardown=teardown))
    """
    suite.write({"adapter.py": adapter}).experiment("sandbox=host()", agent='launch("../adapter.py")')
    suite.evals(
        """
        import contextlib, contextvars, pathlib

        log = contextvars.ContextVar("log")

        @contextlib.asynccontextmanager
        async def fixture(case):
            log.set(file := pathlib.Path(case["id"] + ".log").absolute())
            yield str(file)
            workdir, *steps = file.read_text().split()
            file.write_text(" ".join([*steps, "kept" if pathlib.Path(workdir).exists() else "removed"]))

        async def setup(sandbox):
            await sandbox.shell(f"echo $PWD setup > {log.get()}")
            assert log.get().stem != "setup"

        CASES = [{"id": name} for name in ("none", "setup", "adapter-Setup", "send")]

        @define_eval(cases=CASES, fixture=fixture, setup=setup)
        async def fails_in(t, case):
            await t.send("hi")
    """
    )
    suite.run("exp", code=3)
    assert {path.stem: path.read_text() for path in suite.root.glob("*.log")} == {
        "none": "setup Setup send Teardown removed",
        "setup": "setup removed",
        "adapter-Setup": "setup Setup Teardown removed",
        "send": "setup Setup send Teardown removed",
    }
    assert [result.outcome for result in suite.results.values()] == ["passed", *["errored"] * 3]
    assert list(temporary.iterdir()) == []


def test_a_missing_engine_or_sandbox_is_named(suite):
    suite.experiment('sandbox=docker("any")', "boxed", SANDBOXED).evals("""
        @define_eval
        async def e(t):
            await t.sandbox.run("true")
    """)
    assert "Traceback" not in suite.run("exp", code=3).output
    boxed, local = suite.latest.attempts
    assert (boxed.error_kind, local.error_kind) == ("sandbox", "eval")
    assert re.search("no Docker engine answered at .*no-engine.*DOCKER_HOST", boxed.error)
    assert "sandbox agent" in local.error


def test_git_in_the_workdir_hides_nothing_from_the_diff(suite):
    need("bwrap")
    need("git")
    suite.experiment("sandbox=bubblewrap(network=False)", agent=SANDBOXED).evals("""
        COMMIT = "git add . && git -c user.name=a -c user.email=a@example.com commit -qm m"

        @define_eval
        async def e(t):
            made = f"git init -q /tmp/up && cd /tmp/up && echo a > a && echo 'c*' > .gitignore && {COMMIT}"
            t.require(await t.sandbox.shell(made), command_succeeded())
            work = f"git clone -q /tmp/up . && git mv a b && touch c && {COMMIT} && git clone -q /tmp/up in"
            t.check((await t.send(script(do("shell", script=work)))).data[0]["exitCode"], equals(0))
    """).run("exp", code=0)
    diff = suite.latest.evidence(suite.results["a/e"]).diff
    assert [change.path for change in diff] == [".gitignore", "b", "c", "in/.gitignore", "in/a"]


def test_the_diff_is_stored_and_shown_after_a_timeout(suite, isolated):
    suite.experiment(f"sandbox={isolated[0]}", agent=SANDBOXED).evals("""
        @define_eval
        async def e(t):
            write, hang = do("write", path="half", text="done"), do("shell", script="sleep 600")
            await t.send(script(write, say("written"), hang))
    """)
    for seconds in (1, 4, 16, 64):  # A busy machine may need longer to get that far.
        suite.run("exp", "--timeout", seconds, code=3)
        if len(suite.latest.evidence(suite.results["a/e"]).events) == 2:
            break
    assert suite.results["a/e"].error_kind == "timeout"
    [change] = json.loads((suite.latest.folder / "local/a/e/a1/diff.json").read_text())
    assert change == {"path": "half", "change": "added", "patch": change["patch"]}
    assert "+++ b/half\n@@ -0,0 +1 @@\n+done\n" in suite.run("show", "a/e", "--diff", code=0).stdout


def test_keep_sandbox_keeps_only_misses_and_says_how_to_enter_and_remove_them(suite, isolated, temporary):
    provider, engine = isolated
    suite.experiment(f"sandbox={provider}", agent=SANDBOXED).evals("""
        @define_eval(cases=[{"id": "right"}, {"id": "wrong"}])
        async def e(t, case):
            await t.send(script(do("write", path="clue", text=case["id"])))
            t.check(await t.sandbox.read_text("clue"), equals("right"))
    """)
    output = suite.run("exp", "--keep-sandbox", code=1).output
    [enter], [remove] = (re.findall(rf"{word}: +(.+)", output) for word in ("enter", "remove"))
    entered = subprocess.run(
        enter.replace(" -it ", " -i "), shell=True, input=b"cat clue", capture_output=True
    )
    subprocess.run(remove, shell=True, check=True)
    assert entered.stdout == b"wrong"
    wait_for(lambda: not (list(temporary.iterdir()) or (engine and engine.containers())))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_nothing_is_left_when_the_runner_is_stopped(suite, isolated, temporary, stop):
    provider, engine = isolated
    mark = f"started-by-{temporary.parent.name}"
    suite.experiment(f"sandbox={provider}", agent=SANDBOXED).evals(f"""
        @define_eval(cases=[1, 2])
        async def e(t, case):
            work = "echo so far > file; export MARK=started-by-$1; setsid sleep 600 & exec sleep 600"
            await t.send(script(do("run", argv=["sh", "-c", work, "sh", {temporary.parent.name!r}])))
    """)
    runner = suite.start("exp")
    try:
        wait_for(lambda: len(processes_with(mark)) == 4 or runner.poll() is not None, 120)
    finally:
        runner.send_signal(stop)
        ran = finish(runner)

    def left():
        boxes = [*temporary.iterdir(), *(engine.containers() if engine else ())]
        return [*boxes, *processes_with(mark), *processes_with(str(temporary))]

    if stop == signal.SIGINT:
        assert (ran.code, left()) == (130, []), ran.output
        run = suite.latest
        assert [[change.path for change in run.evidence(each).diff] for each in run.attempts] == [
            ["file"]
        ] * 2
    else:
        assert ran.code == -signal.SIGKILL, ran.output
        wait_for(lambda: not left())
