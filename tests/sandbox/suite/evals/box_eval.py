"""Run by test_sandboxed_runs.py, on the scripted agent. Each eval in this file must pass."""

import json
import re
from pathlib import Path

from steps import call, do, emit, script

from niceeval import define_eval
from niceeval.expect import command_succeeded, equals, includes, is_false, is_true
from niceeval.sandbox import CommandTimeout, OutputTooLarge


async def shell(t, text):
    """The agent runs a script, and this gives what it printed."""
    [result] = (await t.send(script(do("shell", script=text)))).data
    t.require(result["exitCode"], equals(0))
    return result["stdout"]


async def raises(kind, step):
    try:
        await step
    except kind as error:
        return str(error)
    raise AssertionError(f"it raised no {kind.__name__}")


def changes(t):
    return [f"{change.change} {change.path}" for change in t.sandbox.diff]


async def seed(sandbox):
    await sandbox.write_files({"code.txt": "broken TODO\n", "old.txt": "old\n", "data/bytes": b"\x00\xff"})


@define_eval(setup=seed)
async def commands_and_files(t):
    await t.send("hi")
    ran = await t.sandbox.run(
        "sh", "-c", 'echo "$A $(ls)"; cat >&2; exit 3', cwd="data", env={"A": "a b"}, input="in"
    )
    t.check([ran.exit_code, ran.stdout, ran.stderr], equals([3, "a b bytes\n", "in"]))
    t.check(await t.sandbox.shell("true", as_root=True), command_succeeded())
    t.check(await t.sandbox.read_text("old.txt"), equals("old\n"))
    t.check(list(await t.sandbox.read_bytes(Path("data/bytes"))), equals([0, 255]))
    t.check([await t.sandbox.exists(name) for name in ("data", "absent")], equals([True, False]))
    t.check(await t.sandbox.read_text("absent", default=None), equals(None))
    t.check(await raises(FileNotFoundError, t.sandbox.read_text("absent")), includes("absent"))
    t.check(await raises(FileNotFoundError, t.sandbox.run("no-such-program")), includes("no-such-program"))


@define_eval(setup=seed)
async def hidden_tests(t):
    t.check(await shell(t, "find . -name test.sh; echo fixed > code.txt; mv old.txt new.txt"), equals(""))
    await t.sandbox.upload(Path(__file__).parent / "hidden", "checks")
    t.check(await t.sandbox.shell("sh checks/deep/test.sh && touch report"), command_succeeded())
    await t.send("What the eval wrote is not in the diff after another turn either.")
    t.check(changes(t), equals(["modified code.txt", "added new.txt", "deleted old.txt"]))
    t.sandbox.file_changed("code.txt")
    t.sandbox.file_changed(re.compile(r"^new\."))
    t.sandbox.file_deleted("old.txt")
    t.sandbox.not_in_diff("TODO")
    t.check(bool(t.sandbox.file_changed("old.txt").soft()), is_false())
    t.check(bool(t.sandbox.not_in_diff(re.compile("^fixed$")).soft()), is_false())


@define_eval
async def behaviour_summary(t):
    t.check(await shell(t, "ls -A"), equals(""))
    t.sandbox.no_failed_shell_commands()
    failed = emit("action.result", callId="c1", status="failed", code=2)
    await t.send(script(call("bash", status=None, tool="shell", targets=["make"]), failed))
    o11y = json.loads((await t.sandbox.run("cat", "__niceeval__/results.json")).stdout)["o11y"]
    t.check(o11y["shellCommands"], equals([{"command": "make", "exitCode": 2, "success": False}]))
    t.check(bool(t.sandbox.no_failed_shell_commands().soft()), is_false())
    t.check(await shell(t, "ls -A"), equals(""))
    t.check(changes(t), equals([]))


@define_eval
async def a_timed_out_command_is_over(t):
    await t.send("hi")
    await raises(CommandTimeout, t.sandbox.shell("setsid sleep 987 & sleep 987", timeout=0.3))
    t.check((await t.sandbox.shell("cat /proc/[0-9]*/cmdline")).stdout, ~includes("987"))


@define_eval
async def endless_output(t):
    await t.send("hi")
    t.check(await raises(OutputTooLarge, t.sandbox.run("cat", "/dev/zero")), includes("64 MiB"))


@define_eval
async def a_server_holds_nothing_up(t):
    pid = await shell(t, "sleep 600 & echo $!")
    t.check(await t.sandbox.shell(f"sleep 600 & kill -0 {pid}"), command_succeeded())


@define_eval
async def a_link_is_not_written_through_or_followed_by_the_diff(t):
    await shell(t, "echo outside > /tmp/file; ln -s /tmp/file link")
    t.check(t.sandbox.diff[0].patch, includes("+/tmp/file") & ~includes("outside"))
    await t.sandbox.write_files({"link": "ours"})
    t.check((await t.sandbox.run("cat", "/tmp/file")).stdout, equals("outside\n"))


@define_eval
async def a_patch_that_is_left_out_proves_nothing(t):
    await t.send(script(do("write", path="big", text="TODO more\n", repeat=10**6)))
    t.check(t.sandbox.not_in_diff("TODO").optional().score is None, is_true())
