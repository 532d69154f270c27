"""What is root's in a container stays root's."""

import pytest

from niceeval.sandbox import SandboxError, docker, open_workspace
from tests.support.sandboxes import BUSYBOX

pytestmark = pytest.mark.slow


def image(folder, *lines):
    (folder / "Dockerfile").write_text("\n".join([f"FROM {BUSYBOX}", *lines]))
    return docker(dockerfile=folder / "Dockerfile")


async def test_the_user_adds_files_to_a_workdir_but_replaces_none_of_roots(tmp_path):
    progress = []
    provider = image(tmp_path, "WORKDIR /app", "RUN echo rules >policy", "ENV HOME=/root", "USER dev")
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test.sh").write_text("hidden")
    async with open_workspace(provider, on_progress=progress.append) as ws:
        await ws.upload(tmp_path / "tests", "/tests", as_root=True)
        await ws.write_files({"check.sh": "hidden"}, as_root=True)
        await ws.shell("echo mine >new; touch ~/own", check=True)
        for file in ("policy", "check.sh", "/tests/test.sh"):
            await ws.shell(f"cp new {file}; cp new other; mv -f other {file}; rm -f {file}")
        assert (await ws.run("cat", "policy", "check.sh", "/tests/test.sh")).stdout == "rules\nhiddenhidden"
        assert (ws.home, (await ws.run("stat", "-c", "%u", ".", "/root")).stdout) == ("/home/agent", "0\n0\n")
        assert "user 1234 may add files to /app, but not replace those of other users" in progress

        await ws.shell("mkdir -m 700 /logs; echo 1 >/logs/reward", as_root=True, check=True)
        assert [await ws.exists("/logs/reward", as_root=root) for root in (False, True)] == [False, True]
        assert await ws.read_bytes("/logs/reward", as_root=True) == b"1\n"
        await ws.download("/logs", tmp_path / "logs", as_root=True)
        assert (tmp_path / "logs/reward").read_text() == "1\n"
        with pytest.raises(SandboxError, match="Permission denied"):
            await ws.upload(tmp_path / "tests", "/tests/more")


@pytest.mark.parametrize("user", ["root", "dev"])
async def test_a_workdir_may_be_the_root_folder(tmp_path, user):
    async with open_workspace(image(tmp_path, "WORKDIR /", f"USER {user}")) as ws:
        async with ws.turn():
            await ws.shell("pwd >here; touch /tmp/scratch ~/history", check=True)
        assert (ws.workdir, await ws.read_bytes("here")) == ("/", b"/\n")
        assert [change.path for change in ws.diff] == ["here"]
        async with ws.lend("__niceeval__/results.json", "{}"):
            assert await ws.exists("/__niceeval__/results.json")
        assert not await ws.exists("__niceeval__")
