"""The checks that every provider must pass. Each is an async function of a fresh `Workspace`.

They need `sh` and the common tools, as BusyBox has them, and no git, bash or Python.
"""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from niceeval.sandbox import CommandResult, CommandTimeout, OutputTooLarge, SandboxError, Workspace
from niceeval.sandbox.interface import shared_folder

Check = Callable[[Workspace], Awaitable[None]]

CHECKS: list[Check] = []
"""Every check. Each raises `AssertionError` when the provider fails it."""

ODD_NAMES = ["-rf", "a b", "it's", '"$HOME"', "new\nline", "*", "日本語", "a|b", "back\\slash", "x" * 200]
EVERY_BYTE = bytes(range(256)) * 9000

# Three ways for a child to slip away: in the background, in a new session, with no environment.
_FAMILY = """
sh -c 'echo $$ >> pids; exec sleep 600' &
(setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
(env -i sh -c 'echo $$ >> pids; exec sleep 600' &)
trap '' TERM; echo $$ >> pids; sleep 600
"""
_SURVIVORS = "for pid in $(cat pids); do grep -s '^State:.[^ZX]' /proc/$pid/status; done"


def _check(function: Check) -> Check:
    CHECKS.append(function)
    return function


def _equal(got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"wanted {wanted!r:.1000}, got {got!r:.1000}")


async def _raises(kind: type[Exception], step: Awaitable[object]) -> None:
    try:
        got = await step
    except kind:
        return
    raise AssertionError(f"wanted {kind.__name__}, got {got!r:.1000}")


async def _says(ws: Workspace, script: str, stdout: str) -> None:
    _equal(await ws.shell(script), CommandResult(0, stdout, ""))


def _changes(ws: Workspace) -> dict[str, str]:
    return {change.path: change.change for change in ws.diff}


@_check
async def gives_output_and_exit_codes(ws: Workspace) -> None:
    _equal(await ws.shell("printf out; printf err >&2; exit 3"), CommandResult(3, "out", "err"))
    _equal(await ws.shell("kill -9 $$"), CommandResult(137, "", ""))
    _equal(await ws.shell("kill 0; sleep 5"), CommandResult(143, "", ""))
    _equal(await ws.shell("exit 127"), CommandResult(127, "", ""))
    await _says(ws, r"printf 'a\377b\000'", "a\ufffdb\0")


@_check
async def starts_commands_with_sigint_not_ignored(ws: Workspace) -> None:
    _equal(await ws.shell("kill -INT $$; echo the shell ignores SIGINT"), CommandResult(130, "", ""))


@_check
async def passes_arguments_and_variables_as_they_are(ws: Workspace) -> None:
    _equal((await ws.run("printf", "%s,", *ODD_NAMES, "")).stdout, ",".join([*ODD_NAMES, ","]))
    value = "".join(ODD_NAMES)
    _equal((await ws.shell('printf %s "$V"', env={"V": value})).stdout, value)
    await _says(ws, 'printf %s "$V"', "")


@_check
async def starts_in_an_empty_workdir_with_a_home(ws: Workspace) -> None:
    await _says(ws, 'pwd -P; echo "$HOME"; touch ~/.x; ls -A; mkdir sub', f"{ws.workdir}\n{ws.home}\n")
    _equal((await ws.run("pwd", cwd="sub")).stdout, f"{ws.workdir}/sub\n")


@_check
async def carries_input(ws: Workspace) -> None:
    _equal((await ws.run("cat")).stdout, "")
    _equal((await ws.run("cat", input="é\n" * 10**6)).stdout, "é\n" * 10**6)
    _equal((await ws.run("true", input=EVERY_BYTE)).exit_code, 0)
    _equal((await ws.shell("sleep 0.1; cat /dev/stdin >/dev/stdout", input="late")).stdout, "late")


@_check
async def says_what_is_missing(ws: Workspace) -> None:
    await _raises(FileNotFoundError, ws.run("no-such-program"))
    await _raises(FileNotFoundError, ws.run("./no-such-program"))
    await _raises(FileNotFoundError, ws.run("true", cwd="no-such-folder"))
    await _raises(FileNotFoundError, ws.read_bytes("no/such/file"))
    _equal(await ws.exists("no/such/file"), False)


@_check
async def runs_commands_side_by_side(ws: Workspace) -> None:
    script = "touch $0; until [ $(ls | wc -l) = 8 ]; do sleep 0.1; done; echo $0"
    results = await asyncio.gather(*(ws.run("sh", "-c", script, str(n)) for n in range(8)))
    _equal([result.stdout for result in results], [f"{n}\n" for n in range(8)])


@_check
async def a_server_outlives_its_command_and_holds_nothing_up(ws: Workspace) -> None:
    server = "until [ -e go ]; do sleep 0.1; done; head -c 3000000 /dev/zero && touch alive"
    await _says(ws, f"({server}) & echo started", "started\n")
    _equal((await ws.shell("touch go; until [ -e alive ]; do sleep 0.1; done", timeout=60)).exit_code, 0)


@_check
async def cancelling_a_command_ends_its_whole_tree_and_no_other(ws: Workspace) -> None:
    await ws.shell("touch pids; sleep 600 & echo $! > other")
    command = asyncio.create_task(ws.shell(_FAMILY))
    await ws.shell("until [ $(wc -l < pids) = 4 ]; do sleep 0.05; done")
    command.cancel()
    await asyncio.wait([command])
    _equal((await ws.shell(_SURVIVORS)).stdout, "")
    await _says(ws, "grep -c '^State:.[^ZX]' /proc/$(cat other)/status", "1\n")


@_check
async def a_timeout_ends_the_tree_first(ws: Workspace) -> None:
    await _raises(CommandTimeout, ws.shell(_FAMILY, timeout=1))
    _equal((await ws.shell(_SURVIVORS)).stdout, "")


@_check
async def endless_output_hits_the_cap(ws: Workspace) -> None:
    await _raises(OutputTooLarge, ws.shell("echo $$ > pids; exec cat /dev/zero"))
    _equal((await ws.shell(_SURVIVORS)).stdout, "")


@_check
async def files_keep_their_names_and_bytes_and_belong_to_the_user(ws: Workspace) -> None:
    files = {f"{name}/{name}": name.encode() for name in ODD_NAMES} | {"empty": b"", "all": EVERY_BYTE}
    await ws.write_files(files)
    for path, data in files.items():
        _equal(await ws.read_bytes(path), data)
    await _says(ws, "find . ! -user $(id -u)", "")
    await ws.remove("*")
    _equal([await ws.exists("*"), await ws.exists("a b")], [False, True])
    await _raises(SandboxError, ws.read_bytes("a b"))


@_check
async def folders_go_up_and_come_down(ws: Workspace) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        up, down = Path(temporary, "up"), Path(temporary, "down")
        (up / "empty").mkdir(parents=True)
        (up / "tool").write_text("#!/bin/sh\necho one\n")
        (up / "tool").chmod(0o700)
        await ws.upload(up, "to")
        await ws.upload(up / "tool")
        await ws.upload(up / "tool", "bin/")
        await ws.upload(up / "tool", "bin/renamed")
        await _says(ws, "bin/tool; bin/renamed", "one\none\n")
        await ws.write_files({"tool": "#!/bin/sh\necho two\n"})
        await _says(ws, "to/tool; ./tool; ls to; find . ! -user $(id -u)", "one\ntwo\nempty\ntool\n")
        await ws.download("to", down)
        await ws.download("tool", down / "new" / "name")
        _equal(sorted(path.name for path in down.rglob("*")), ["empty", "name", "new", "tool"])
        _equal((down / "new" / "name").read_text(), "#!/bin/sh\necho two\n")


@_check
async def symlinks_are_never_followed_out(ws: Workspace) -> None:
    async with ws.turn():
        links = "ln -s ~/out/secret file; ln -s ~/out folder; ln -s ~/out/new dangling; ln -s loop loop"
        await _says(ws, f"mkdir ~/out; echo hush > ~/out/secret; {links}; echo in > real; ln -s real ok", "")
    _equal(sorted(_changes(ws)), ["dangling", "file", "folder", "loop", "ok", "real"])
    _equal([change.path for change in ws.diff if "hush" in change.patch], [])
    _equal(await ws.read_bytes("ok"), b"in\n")
    _equal(await ws.exists("folder/secret"), False)
    with tempfile.TemporaryDirectory() as down:
        for path in ("file", "folder/secret", "loop"):
            await _raises(SandboxError, ws.read_bytes(path))
            await _raises(SandboxError, ws.download(path, Path(down, "copy")))
        await ws.download(".", Path(down))
        _equal([path.name for path in Path(down).iterdir()], ["real"])
    await _raises(SandboxError, ws.write_files({"folder/sub/new": "x"}))
    await _raises(SandboxError, ws.remove("folder/secret"))
    await ws.write_files({"file": "replaced", "dangling": "replaced"})
    await ws.remove("folder")
    await _says(ws, "ls ~/out; cat ~/out/secret file dangling", "secret\nhush\nreplacedreplaced")


@_check
async def the_diff_holds_all_and_only_what_turns_changed(ws: Workspace) -> None:
    await ws.write_files(dict.fromkeys(["same", "edit", "gone", "moved", "mode", *ODD_NAMES], "old\n"))
    async with ws.turn():
        await _says(ws, "touch same; echo new > edit; rm gone; mv moved there; chmod +x mode", "")
        await _says(ws, "mkdir .git node_modules; touch .git/a node_modules/a; mkfifo pipe; ln edit hard", "")
        await ws.write_files(dict.fromkeys(ODD_NAMES, "new\n"))
    await ws.write_files({"hidden_test": "x"})
    wanted = dict.fromkeys(["edit", "mode", *ODD_NAMES], "modified")
    _equal(_changes(ws), wanted | {"gone": "deleted", "moved": "deleted", "there": "added", "hard": "added"})
    patches = {change.path: change.patch for change in ws.diff}
    _equal([name for name in ["edit", *ODD_NAMES] if not patches[name].endswith("\n-old\n+new\n")], [])
    _equal(patches["hard"].endswith("\n+new\n"), True)


@_check
async def the_diff_sees_an_edit_that_hides_its_time_and_size(ws: Workspace) -> None:
    await ws.shell("echo 0 > file; touch -t 200001010000 file")
    for number in range(1, 4):
        async with ws.turn():
            await ws.shell(f"echo {number} > file; touch -t 200001010000 file")
        _equal([change.patch[-6:] for change in ws.diff], [f"-0\n+{number}\n"])


@_check
async def a_lent_file_is_never_there_during_a_turn(ws: Workspace) -> None:
    async with ws.lend("lent/file", b"data"):
        async with ws.turn():
            await _says(ws, "ls -A", "")
        await _says(ws, "cat lent/file", "data")
    await _says(ws, "ls -A", "")
    _equal(ws.diff, [])


@_check
async def the_shared_folder_is_visible(ws: Workspace) -> None:
    with tempfile.TemporaryDirectory(dir=shared_folder()) as folder:
        Path(folder).chmod(0o755)
        Path(folder, "tool").write_text("shared")
        await _says(ws, f'cat "$NICEEVAL_SHARED/{Path(folder).name}/tool"', "shared")
