"""Python environments other than the one that runs the tests, installed once from pinned versions."""

import hashlib
import sys
from pathlib import Path

from tests.support.toolchains import install_once, run_installer

UV = (sys.executable, "-m", "uv", "--quiet")


def environment(name, *files, python=sys.executable, pins=None) -> Path:
    """The `bin` folder of an environment with what `files` require, at the versions in the file `pins`."""
    contents = b"".join(Path(file).read_bytes() for file in (*files, *filter(None, [pins])))

    def install(folder):
        run_installer(*UV, "venv", "--python", python, folder)
        wanted = [f"--requirement={file}" for file in files] + ([f"--constraint={pins}"] if pins else [])
        run_installer(*UV, "pip", "install", "--python", folder / "bin/python", *wanted)

    return install_once(f"{name}-{hashlib.sha256(contents).hexdigest()[:10]}", install) / "bin"
