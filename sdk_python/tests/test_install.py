"""The SDK stands alone."""

import subprocess
import sys

from sdk_python.tests.wire import adapter
from tests.support.system import REPO


async def test_it_serves_from_a_fresh_environment_without_the_runner_or_protobuf(tmp_path):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "bin" / "python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path], check=True)
    install = [
        "pip",
        "install",
        "--python",
        python,
        "--reinstall-package",
        "niceeval-sdk",
        REPO / "sdk_python",
    ]
    subprocess.run([*uv, *install], check=True)
    probe = """
import importlib.util, niceeval_sdk.converters, niceeval_sdk.streams
assert not any(map(importlib.util.find_spec, ["niceeval", "google", "grpc", "pydantic", "openai"]))
"""
    subprocess.run([python, "-I", "-c", probe], check=True)
    async with adapter(python, "-I", "-m", "niceeval_sdk.scripted") as running:
        assert (await (await running.open()).send("hello")).texts == ["hello"]
