"""A real install, by npm 12, for containers that have no Node. The agent is only asked for its version."""

import io
import os
import re
import subprocess
import tarfile

from tests.agents import real
from tests.support.sandboxes import BUSYBOX, busybox_files, docker_engine
from tests.support.suites import Suite
from tests.support.toolchains import install_once, node22, run_installer

pytestmark = real.SLOW


def npm12(path):
    def install(folder):
        run_installer("npm", "install", "--prefix", folder, "npm@12.2.3", env=os.environ | {"PATH": path})

    return install_once("npm12", install) / "node_modules/.bin"


def import_glibc(engine, name):
    """Makes an image of BusyBox and this machine's C library."""
    linked = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    folder = next(os.path.dirname(path) for path in linked if "libc." in path)
    others = [f"{folder}/lib{each}" for each in ("rt.so.1", "pthread.so.0", "dl.so.2", "m.so.6")]
    buffer = io.BytesIO(busybox_files())
    with tarfile.open(fileobj=buffer, mode="a", dereference=True) as archive:
        for path in (*linked, *others):
            archive.add(path)
    engine.api.import_image_from_data(buffer.getvalue(), name)


def test_prepare_builds_and_installs_and_the_run_needs_no_registry(tmp_path):
    path = f"{node22()}:{os.environ['PATH']}"
    files = {
        "steps.py": "from niceeval.agents import claude_code",
        "image/Dockerfile": "FROM glibc\nUSER dev",
    }
    suite = (
        Suite(tmp_path / "suite")
        .write(files)
        .evals("""
        @define_eval
        async def installed(t):
            t.check(t.manifest["agent"]["name"], equals("claude_code"))
    """)
    )
    images = {"user": "dockerfile='../image/Dockerfile'", "root": "'glibc'", "bare": repr(BUSYBOX)}
    for name, image in images.items():
        suite.experiment(f"sandbox=docker({image}, network=False)", name, "claude_code()")
    with docker_engine() as engine:
        import_glibc(engine, "glibc")
        env = {"NICEEVAL_CACHE": str(tmp_path), "DOCKER_HOST": engine.host}
        online = env | {"PATH": f"{npm12(path)}:{path}"}
        assert "building Dockerfile" in suite.run("prepare", "user", code=0, env=online, timeout=900).output
        offline = {"npm_config_offline": "true", "npm_config_cache": str(tmp_path / "empty")}
        ran = suite.run("exp", code=3, env=env | offline | {"ANTHROPIC_API_KEY": "not-a-real-key"})
    results = {attempt.experiment: attempt for attempt in suite.latest.attempts}
    assert [results[name].outcome for name in images] == ["passed", "passed", "errored"], ran.output
    assert "It needs glibc or musl" in results["bare"].error
    assert "building" not in ran.output
