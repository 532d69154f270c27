"""What holds on every provider."""

import asyncio
import itertools
import pickle
import signal
import subprocess
import sys
import types

import pytest

from niceeval.sandbox import Provider, SandboxError, bubblewrap, docker, host, open_workspace
from niceeval.sandbox.checks import CHECKS
from tests.support import pages
from tests.support.sandboxes import processes_with, wait_for
from tests.support.system import need

DAEMONS = "sleep 600 & (setsid sleep 600 &); mkdir -p ro/ro; chmod 500 ro; echo up"

RUNNER = f"""
import asyncio, pickle, sys
from niceeval.sandbox import open_workspace

async def main():
    async with open_workspace(pickle.load(sys.stdin.buffer)) as ws:
        await ws.shell({DAEMONS!r})
        print(ws.id, flush=True)
        await ws.shell("sleep 600")

asyncio.run(main())
"""


def leftovers(id, temporary, request):
    engine = request.getfixturevalue("engine") if request.node.get_closest_marker("slow") else None
    containers = [each for each in engine.containers() if f"/{id}" in each["Names"]] if engine else []
    return [*processes_with(id), *temporary.glob(id), *containers]


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
async def test_shared_checks(provider, check):
    async with open_workspace(provider) as ws:
        await check(ws)


async def test_nothing_is_left_even_when_cancelled_again_and_again(provider, temporary, request):
    opened = asyncio.Future()

    async def attempt():
        async with open_workspace(provider) as ws:
            await ws.shell(DAEMONS)
            opened.set_result(ws.id)
            await ws.shell("sleep 600")

    task = asyncio.create_task(attempt())
    id = await opened
    assert leftovers(id, temporary, request)
    while task.cancel():
        await asyncio.sleep(0.005)
    assert task.cancelled()
    assert list(temporary.glob(id)) == []
    # A process that has been killed is listed until the kernel gets round to it.
    wait_for(lambda: not leftovers(id, temporary, request), "the sandbox to go")


@types.coroutine
def cancel_at_wait(number, coroutine):
    """Awaits the coroutine, and cancels the task when it waits for the `number`th time, from 0."""
    resume, value = coroutine.send, None
    for count in itertools.count():
        try:
            awaited = resume(value)
        except StopIteration:
            return
        if count == number:
            asyncio.current_task().cancel()
        try:
            resume, value = coroutine.send, (yield awaited)
        except asyncio.CancelledError as error:
            resume, value = coroutine.throw, error


async def test_a_cancellation_at_any_point_of_the_start_leaves_nothing(provider, temporary, request):
    started = asyncio.Event()

    async def attempt():
        async with open_workspace(provider) as ws:
            await ws.shell("true")
            started.set()
            await asyncio.sleep(0)

    async def cancelled(number):
        await cancel_at_wait(number, attempt())

    for number in itertools.count():
        task = asyncio.create_task(cancelled(number))
        await asyncio.wait([task])
        assert task.cancelled()
        assert list(temporary.iterdir()) == []
        if started.is_set():
            break
    if request.node.get_closest_marker("slow"):
        assert request.getfixturevalue("engine").containers() == []


async def test_kill_9_leaves_nothing_and_spares_other_runs(provider, temporary, request):
    async with open_workspace(provider) as other:
        await other.shell("sleep 600 & echo $! > pid")
        argv = [sys.executable, "-c", RUNNER]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runner:
            pickle.dump(provider, runner.stdin)
            runner.stdin.flush()
            id = runner.stdout.readline().decode().strip()
            try:
                assert id and leftovers(id, temporary, request)
            finally:
                runner.kill()
        wait_for(lambda: not leftovers(id, temporary, request), "the sandbox to go")
        assert (await other.shell("kill -0 $(cat pid)")).exit_code == 0


async def test_a_kept_sandbox_can_be_entered_and_removed_as_told(provider, temporary, request):
    async with open_workspace(provider) as ws:
        await ws.write_files({"clue": "here\n"})
        told = ws.keep()
    enter, remove = (line.split(":", 1)[1] for line in told.splitlines())
    command = f"{enter}; sh" if enter.split()[0] == "cd" else enter.replace(" -it ", " -i ")
    entered = subprocess.run(command, shell=True, input="cat clue", capture_output=True, text=True)
    subprocess.run(remove, shell=True, check=True)
    assert entered.stdout == "here\n", entered.stderr
    wait_for(lambda: not leftovers(ws.id, temporary, request), "the sandbox to go")


async def test_a_forwarded_port_reaches_the_runner(provider):
    need("busybox")

    async def shout(reader, writer):
        writer.write((await reader.readline()).upper())
        writer.close()

    async with await asyncio.start_server(shout, "127.0.0.1") as server, open_workspace(provider) as ws:
        async with ws.forward(server.sockets[0].getsockname()[1]) as address:
            answer = await ws.run("busybox", "nc", *address.split(":"), input="hello\n")
        assert answer.stdout == "HELLO\n"
        assert address.startswith("127.0.0.1:")


async def test_the_runners_environment_stays_out(provider, monkeypatch):
    monkeypatch.setenv("RUNNER_KEY", "hush")
    async with open_workspace(provider) as ws:
        assert "hush" not in (await ws.run("env")).stdout


async def test_a_runner_in_the_background_passes_on_no_ignored_signal(provider):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        async with open_workspace(provider) as ws:
            assert (await ws.shell("kill -INT $$; exit 0")).exit_code == 130
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.SIG_IGN


async def test_the_documented_provider_passes_on_no_ignored_signal():
    example = {"__name__": __name__}
    exec(pages.files("sandboxes.md")["plain.py"], example)
    await test_a_runner_in_the_background_passes_on_no_ignored_signal(example["Plain"]())


def test_providers_are_plain_values():
    for make in (host, bubblewrap, docker):
        provider = make(ignore=["dist/"])
        assert isinstance(provider, Provider)
        assert pickle.loads(pickle.dumps(provider)) == provider != make()
        assert "0x" not in repr(provider) and "dist/" in repr(provider)


def test_importing_loads_no_slow_library():
    script = "import sys, niceeval.sandbox; print({'docker', 'pathspec', 'rapidfuzz'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"image": "a", "dockerfile": "b"}, "not both"),
        ({"memory": "lots"}, "memory='lots'"),
        ({"cpus": 0}, "cpus=0"),
        ({"ignore": ["!"]}, "ignore="),
    ],
)
def test_bad_options_are_refused_by_name(options, named):
    with pytest.raises(SandboxError, match=named):
        docker(**options)


async def test_the_default_is_bubblewrap():
    need("bwrap")
    async with open_workspace(None) as ws:
        assert (await ws.run("id", "-un")).stdout == "agent\n"


async def test_with_no_provider_that_works_the_error_names_both(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{tmp_path}")
    with pytest.raises(SandboxError, match=r"(?s)bwrap is not installed.*no Docker engine.*no-engine"):
        async with open_workspace(None):
            pass
