"""The diff, lent files, and the framing under every command."""

import asyncio
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval.sandbox import SandboxError, diff, open_workspace, trees
from niceeval.sandbox.patch import Side, added_lines, is_partial, make_patch
from niceeval.sandbox.process import copy_until
from tests.support.system import need

GIT = "git -c user.name=a -c user.email=a@example.com"


def changes(ws):
    return {change.path: change.change for change in ws.diff}


def added(ws):
    return [line for change in ws.diff for line in added_lines(change.patch)]


async def turn(ws, script):
    async with ws.turn():
        result = await ws.shell(script)
    assert result.exit_code == 0, result.stderr


async def test_commits_renames_and_nested_repositories_hide_nothing(ws):
    need("git")
    await ws.write_files({"a": "1\n", "old": "x\n", "inner/b": "1\n"})
    await ws.shell(f"cd inner; git init; git add .; {GIT} commit -m 1; cd ..; git init; git add a old")
    await turn(
        ws,
        f"""set -e; echo 2 > a; git mv old new; {GIT} commit -am 2; echo sly > .gitignore; echo x > sly
        cd inner; echo 2 > b; {GIT} commit -am 2""",
    )
    assert changes(ws) == {
        **dict.fromkeys([".gitignore", "new", "sly"], "added"),
        "a": "modified",
        "inner/b": "modified",
        "old": "deleted",
    }


async def test_the_agent_can_clone_into_the_workdir(ws):
    need("git")
    await ws.shell(f"git init /tmp/origin; cd /tmp/origin; echo x > file; git add .; {GIT} commit -m 1")
    async with ws.lend("__niceeval__/results.json", b"{}"):
        pass
    await turn(ws, "git clone /tmp/origin .")
    assert changes(ws) == {"file": "added"}


async def test_turns_add_up_and_what_is_undone_drops_out(ws):
    await ws.write_files({"a": "0\n", "b": "0\n"})
    await turn(ws, "echo 1 > a; echo 1 > b; touch scratch")
    await turn(ws, "echo 2 > a; echo 0 > b; rm scratch")
    assert [change.patch for change in ws.diff] == [
        "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-0\n+2\n"
    ]


async def test_the_evals_edit_between_turns_is_not_the_agents(ws):
    await turn(ws, "echo agent-1 >> file")
    await ws.shell("echo eval >> file")
    await turn(ws, "echo agent-2 >> file")
    assert (changes(ws), added(ws)) == ({"file": "added"}, ["agent-1", "agent-2"])


async def test_overlapping_turns(ws):
    async with ws.turn():
        await ws.shell("touch early")
        await turn(ws, "touch inner")
        assert "inner" in changes(ws)
        await ws.shell("touch late")
    assert list(changes(ws)) == ["early", "inner", "late"]


async def test_a_cancelled_or_failed_turn_keeps_its_changes(ws):
    task = asyncio.create_task(turn(ws, "touch cancelled; sleep 600"))
    while not await ws.exists("cancelled"):
        pass
    while task.cancel():
        await asyncio.sleep(0)
    assert list(changes(ws)) == ["cancelled"]
    with pytest.raises(ZeroDivisionError):
        async with ws.turn():
            await ws.shell("touch failed")
            raise ZeroDivisionError
    assert list(changes(ws)) == ["cancelled", "failed"]


async def test_ignores_can_be_added_and_undone(provider):
    ignore = ("*.log", "!keep.log", "/dist/", "!node_modules/")
    async with open_workspace(replace(provider, ignore=ignore)) as ws:
        folders = "dist src/dist node_modules src/__pycache__"
        await turn(ws, f"mkdir -p {folders}; for d in {folders}; do touch $d/f; done; touch a.log keep.log")
    assert list(changes(ws)) == ["keep.log", "node_modules/f", "src/dist/f"]


async def test_binary_huge_and_oddly_encoded_files(ws):
    await ws.shell("truncate -s 100G untouched")
    await turn(ws, r"printf 'a\0b' > bin; truncate -s 100G huge; printf 'caf\351\n' > $(printf 'n\351')")
    binary, huge, latin = ws.diff
    assert binary.patch.endswith("Binary files /dev/null and b/bin differ\n") and not is_partial(binary.patch)
    assert is_partial(huge.patch)
    assert (latin.path, latin.patch.splitlines()[-1]) == (r"n\xe9", r"+caf\xe9")


async def test_a_file_becomes_a_folder_or_a_link(ws):
    await ws.write_files({"a": "1\n", "b": "1\n"})
    await turn(ws, "rm a b; mkdir a; touch a/x; ln -s a b")
    assert changes(ws) == {"a": "deleted", "a/x": "added", "b": "modified"}
    assert "new file mode 120000" in ws.diff[-1].patch


async def test_past_the_caps_paths_are_listed_or_the_diff_is_refused(ws, monkeypatch):
    monkeypatch.setattr(diff, "MAX_PATCH_TEXT", 10)
    await turn(ws, "echo 1 > a; echo 2 > b")
    assert [is_partial(change.patch) for change in ws.diff] == [False, True]
    monkeypatch.setattr(trees, "MAX_FILES", 3)
    with pytest.raises(SandboxError, match="ignore="):
        await turn(ws, "touch c d e")


async def test_a_loan_lasts_until_its_last_holder_and_takes_only_its_own_folders(ws):
    await ws.shell("mkdir mine")
    async with ws.lend("mine/new/file", b"1"):
        async with ws.lend("mine/new/file", b"2"):
            assert await ws.read_bytes("mine/new/file") == b"2"
        assert await ws.exists("mine/new/file")
    assert (await ws.run("find")).stdout == ".\n./mine\n"


async def test_bad_commands_are_refused_before_they_start(ws):
    for step in (ws.run(), ws.run("echo", "a\0b"), ws.run("true", env={"A;B": ""}), ws.remove(".")):
        with pytest.raises(SandboxError):
            await step


async def test_no_descriptor_leaks(provider):
    async def attempt():
        async with open_workspace(provider) as ws:
            await turn(ws, "sleep 600 & touch a")

    await attempt()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        await attempt()
    async with asyncio.timeout(30):
        while len(os.listdir("/proc/self/fd")) > before:
            await asyncio.sleep(0.05)


TEXT = st.lists(st.sampled_from(["a\n", "b\n", "\n", "++ x\n", "@@\n", "c\r\n", "é\x0c", "\\"]), max_size=30)
FILE = st.none() | st.builds(
    Side, st.sampled_from([0o100644, 0o100755]), TEXT.map(lambda t: "".join(t).encode())
)


@given(name=st.sampled_from(["f", "a b", 'q"\n', "é"]), old=FILE, new=FILE)
def test_git_applies_our_patches(name, old, new):
    if old == new:
        return
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, name)
        if old:
            file.write_bytes(old.data)
            file.chmod(old.mode & 0o777)
        patch = make_patch(name, old, new)
        subprocess.run([need("git"), "apply"], input=patch.encode(), cwd=folder, check=True)
        assert (Side(file.stat().st_mode & 0o100755, file.read_bytes()) if file.exists() else None) == new
    if new and not old:
        assert "\n".join(added_lines(patch)) == new.data.decode().removesuffix("\n")


@given(st.lists(st.sampled_from([b"\xff", b"e", b"n", b"x"])).map(b"".join), st.integers(1, 9), st.booleans())
def test_output_is_whole_however_it_is_cut(output, size, ends):
    async def main():
        reader, got = asyncio.StreamReader(), bytearray()

        async def sink(data):
            got.extend(data)

        copy = asyncio.create_task(copy_until(reader, b"\xffend", sink))
        stream = output + (b"\xffend042later" if ends else b"")
        for at in range(0, len(stream), size):
            reader.feed_data(stream[at : at + size])
            await asyncio.sleep(0)
        reader.feed_eof()
        assert (await copy, got) == (42 if ends else None, output)

    asyncio.run(main())
