"""What is particular to Docker, on a real engine."""

import asyncio
import gzip
import hashlib
import json
import os
import subprocess
import sys
import time
import uuid
from http.client import HTTPConnection

import pytest
from aiohttp import web

from niceeval.sandbox import SandboxError, docker, open_workspace
from niceeval.sandbox.providers.relay import listen_inside
from tests.support.sandboxes import BUSYBOX, OTHER_USER, busybox_files, wait_for

pytestmark = pytest.mark.slow


async def test_the_images_own_user_home_and_workdir_are_used(engine):
    async with open_workspace(docker(OTHER_USER), run_id="run-7") as ws:
        assert (ws.workdir, ws.home) == ("/app", "/srv/dev")
        assert (await ws.shell("id -u; command -v git bash python3")).stdout == "1234\n"
        assert (await ws.run("id", "-u", as_root=True)).stdout == "0\n"
        assert (await ws.shell("touch $NICEEVAL_SHARED/x", as_root=True)).exit_code == 1
        assert engine.api.inspect_container(ws.id)["Config"]["Labels"] == {"niceeval.run": "run-7"}


async def test_a_user_that_the_image_does_not_know_gets_a_home():
    async with open_workspace(docker(BUSYBOX, user="4321:4321")) as ws:
        assert (await ws.shell("touch a ~/b; stat -c %u a ~/b; echo ~")).stdout == "4321\n4321\n/home/agent\n"


async def test_a_container_starts_though_the_runner_is_slow_to_read_the_engines_answer(monkeypatch):
    getresponse = HTTPConnection.getresponse

    def late(connection):
        # Whatever a command prints at once then arrives together with the headers.
        time.sleep(0.5)
        return getresponse(connection)

    with monkeypatch.context() as slowly:
        slowly.setattr(HTTPConnection, "getresponse", late)
        async with open_workspace(docker(BUSYBOX)) as ws:
            slowly.undo()
            assert (await ws.run("echo", "up")).stdout == "up\n"


async def test_a_cancelled_root_command_is_ended_too():
    async with open_workspace(docker(OTHER_USER)) as ws:
        with pytest.raises(SandboxError, match="timeout"):
            await ws.shell("(setsid sleep 600 &); sleep 600", as_root=True, timeout=2)
        assert "sleep 600" not in (await ws.run("ps")).stdout


async def test_limits_hold():
    async with open_workspace(docker(BUSYBOX, memory="32m", cpus=0.5, network=False)) as ws:
        quota = await ws.shell("cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us")
        assert quota.stdout.split()[0] == "50000"
        assert (await ws.run("dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")).exit_code == 137
        assert "eth0" not in (await ws.run("ls", "/sys/class/net")).stdout


@pytest.mark.parametrize(("buildkit", "step"), [("0", "Step 3/3 : COPY seed ."), ("", "[3/3] COPY seed .")])
async def test_a_dockerfile_is_built_once_until_its_context_changes(tmp_path, monkeypatch, buildkit, step):
    monkeypatch.setenv("DOCKER_BUILDKIT", buildkit)
    (tmp_path / "Dockerfile").write_text(f"FROM {BUSYBOX}\nWORKDIR /src\nCOPY seed .\n")
    (tmp_path / ".dockerignore").write_text("notes\n")
    provider = docker(dockerfile=tmp_path / "Dockerfile")
    progress = []

    async def seed():
        async with open_workspace(provider, on_progress=progress.append) as ws:
            async with ws.turn():
                pass
            assert ws.diff == []
            return (await ws.read_bytes("/src/seed")).decode()

    for builds in (1, 2):
        (tmp_path / "seed").write_text(text := str(uuid.uuid4()))
        assert await asyncio.gather(seed(), seed()) == [text, text]
        (tmp_path / "notes").write_text(text)
        assert await seed() == text
        assert progress.count(f"building Dockerfile: {step}") == builds
    assert [path.name for path in provider.sources()] == [".dockerignore", "Dockerfile", "seed"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"FROM {BUSYBOX}\nRUN echo compiler says $((6*7)); exit 9", r"(?s)compiler says 42.*code: 9"),
        ("NONSENSE", "(?i)unknown instruction"),
        (f"FROM {BUSYBOX}\nRUN rm /bin/sh", '"sh": executable file not found'),
        (f"FROM {BUSYBOX}\nUSER nobody-here", "nobody-here"),
    ],
)
async def test_a_bad_dockerfile_gives_the_cause_and_leaves_no_container(tmp_path, engine, text, cause):
    (tmp_path / "Dockerfile").write_text(text)
    with pytest.raises(SandboxError, match=cause):
        async with open_workspace(docker(dockerfile=tmp_path / "Dockerfile")):
            pass
    wait_for(lambda: not engine.containers(), "the container to go")


@pytest.fixture
async def registry(engine):
    """Serves the image `tools` on the engine's own loopback."""
    blobs = {}

    def blob(kind, data):
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        blobs[digest] = data
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": digest}

    layer = busybox_files()
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = json.dumps({"os": "linux", "config": {"Env": ["PULLED=yes"]}, "rootfs": layers})
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": blob("container.image.v1+json", config.encode()),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer, 1))],
    }

    async def answer(request):
        if request.path.startswith("/v2/tools/manifests/"):
            return web.json_response(manifest, content_type=manifest["mediaType"])
        data = b"" if request.path == "/v2/" else blobs.get(request.path.rpartition("/")[2])
        return web.Response(body=data, status=404 if data is None else 200)

    listener = listen_inside(engine.pid)
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    yield f"127.0.0.1:{listener.getsockname()[1]}"
    await runner.cleanup()


async def test_an_image_is_pulled_once_and_a_missing_one_is_named(registry):
    progress = []
    for _ in range(2):
        async with open_workspace(docker(f"{registry}/tools"), on_progress=progress.append) as ws:
            assert (await ws.shell("echo $PULLED")).stdout == "yes\n"
    assert progress.count(f"pulling {registry}/tools") == 1
    with pytest.raises(SandboxError, match=f"cannot get the image '{registry}/absent'"):
        async with open_workspace(docker(f"{registry}/absent")):
            pass


async def test_a_container_that_dies_is_an_error_and_not_an_exit_code(engine):
    async with open_workspace(docker(BUSYBOX)) as ws:
        command = asyncio.create_task(ws.shell("touch up; sleep 600"))
        await ws.shell("until [ -e up ]; do sleep 0.1; done")
        engine.api.kill(ws.id)
        with pytest.raises(SandboxError):
            await command
        with pytest.raises(SandboxError):
            await ws.run("true")


UNPRIVILEGED = f"""
import asyncio
from niceeval.sandbox import SandboxError, docker, open_workspace

async def main():
    def greet(reader, writer):
        writer.write(b"hello")
        writer.close()

    port = (await asyncio.start_server(greet, "127.0.0.1")).sockets[0].getsockname()[1]
    provider = docker("{BUSYBOX}")
    async with open_workspace(provider) as ws, open_workspace(provider) as other, ws.forward(port) as address:
        print([(await each.run("nc", *address.split(":"))).stdout for each in (ws, other)])
        print(address.startswith("127."))
    try:
        async with open_workspace(docker("{BUSYBOX}", network=False)) as ws, ws.forward(port):
            pass
    except SandboxError as error:
        print(error)

asyncio.run(main())
"""


def test_a_runner_that_cannot_join_networks_forwards_over_the_bridge_to_one_container_only(engine):
    beside_engine = ["nsenter", "--target", str(engine.pid), "--net"]
    argv = [*beside_engine, "setpriv", "--bounding-set", "-sys_admin", sys.executable, "-c", UNPRIVILEGED]
    no_python = os.environ | {"NICEEVAL_RELAY_IMAGE": BUSYBOX}
    answers, on_loopback, refusal = subprocess.check_output(argv, text=True, env=no_python).splitlines()
    assert (answers, on_loopback) == ("['hello', '']", "False")
    assert "NICEEVAL_RELAY_IMAGE names another with Python" in refusal
