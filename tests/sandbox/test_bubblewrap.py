"""What a bubblewrap sandbox can and cannot see."""

import asyncio
import os
from pathlib import Path

import pytest

from niceeval.sandbox import SandboxError, bubblewrap, open_workspace
from tests.support.system import REPO, need


@pytest.fixture(autouse=True)
def bwrap():
    need("bwrap")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A folder that holds a home, a project and some tools."""
    for name in ("home/key", "suite/.env", "suite/evals/hidden_test.py", "suite/data/file", "tools/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path


async def visible(machine, *mounts):
    provider = bubblewrap(mounts=[machine / mount for mount in mounts])
    async with open_workspace(provider, project=machine / "suite") as ws:
        found = await ws.run("find", "-L", machine, "-type", "f", "-exec", "cat", "{}", "+")
    return sorted(found.stdout.split())


async def test_only_the_workdir_home_and_tmp_can_be_written(ws):
    places = "/ /usr /usr/bin /etc /etc/passwd /opt/niceeval /run/niceeval /proc/sys/kernel/core_pattern"
    script = f"for place in {places} . ~ /tmp /var/tmp; do if [ -w $place ]; then echo $place; fi; done"
    for as_root in (False, True):
        written = await ws.shell(script, as_root=as_root)
        assert written.stdout.split() == [".", ws.home, "/tmp", "/var/tmp"]
    assert (await ws.run("grep", "CapEff", "/proc/self/status")).stdout.split()[1] == "0" * 16


async def test_the_home_the_project_and_other_sandboxes_are_out_of_sight(ws, machine, temporary):
    assert await visible(machine) == []
    for path in (REPO, temporary):
        assert not await ws.exists(path)


async def test_a_mount_does_not_uncover_what_is_private_beneath_it(machine):
    assert await visible(machine, ".") == ["tools/file"]
    assert await visible(machine, ".", "suite/data") == ["suite/data/file", "tools/file"]
    assert await visible(machine, "suite") == ["suite/data/file", "suite/evals/hidden_test.py"]


async def test_nor_does_a_mount_through_a_symlink(machine, tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "link"
    link.symlink_to(machine)
    async with open_workspace(bubblewrap(mounts=[link]), project=machine / "suite") as ws:
        assert (await ws.run("find", link, "-type", "f")).stdout == f"{link}/tools/file\n"
        assert (await ws.run("test", "-w", link / "tools/file")).exit_code == 1


async def test_a_project_under_a_system_folder_is_covered(ws):
    project = Path("/usr/share/doc")
    assert (await ws.run("ls", project)).stdout
    async with open_workspace(bubblewrap(), project=project) as covered:
        assert (await covered.run("ls", project)).stdout == ""


async def test_nothing_in_etc_is_readable_that_is_closed_to_other_users(ws):
    assert (await ws.shell("find /etc -type f ! -perm -o+r -readable -size +0")).stdout == ""


async def test_no_process_inside_carries_the_runners_environment(monkeypatch):
    monkeypatch.setenv("RUNNER_KEY", "hush")
    async with open_workspace(bubblewrap()) as ws:
        seen = (await ws.shell("cat /proc/[0-9]*/environ")).stdout
    assert "NICEEVAL_SANDBOX" in seen and "hush" not in seen


@pytest.mark.parametrize("network", [True, False])
async def test_the_network_is_there_or_not_as_asked(network):
    need("busybox")
    server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1")
    async with server, open_workspace(bubblewrap(network=network)) as ws:
        result = await ws.run("busybox", "nc", "127.0.0.1", str(server.sockets[0].getsockname()[1]))
    assert (result.exit_code == 0) == network


async def test_the_sandbox_survives_a_command_that_kills_its_other_processes(ws):
    assert (await ws.run("readlink", "/proc/self/ns/pid")).stdout.strip() != os.readlink("/proc/self/ns/pid")
    with pytest.raises(SandboxError, match="no exit code"):
        await ws.shell("kill -9 -1")
    assert (await ws.run("echo", "alive")).stdout == "alive\n"


async def test_orphans_are_reaped(ws):
    script = "(sleep 0.1 & echo $! > pid); while kill -0 $(cat pid); do sleep 0.05; done"
    assert (await ws.shell(script, timeout=60)).exit_code == 0


async def test_a_relative_mount_starts_at_the_file_that_names_it_and_must_exist():
    with pytest.raises(SandboxError, match=f"{Path(__file__).parent}/absent, which does not exist"):
        async with open_workspace(bubblewrap(mounts=["absent"])):
            pass


async def test_a_bwrap_that_fails_is_quoted(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(SandboxError, match=r"bwrap: No permissions.*user namespaces"):
        async with open_workspace(bubblewrap()):
            pass
