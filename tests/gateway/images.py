"""A Docker image with the system's C library, bash and Python, to stand in for ones that cannot be pulled."""

import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.support.sandboxes import busybox_files
from tests.support.system import missing

GLIBC = "niceeval-test-glibc"


def _output(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def import_glibc(engine):
    python = shutil.which("python3", path="/usr/bin") or missing("the system has no python3")
    library = Path(_output(python, "-c", "import os; print(os.path.dirname(os.__file__))").strip())
    programs = [
        python,
        shutil.which("bash", path="/usr/bin:/bin"),
        *map(str, library.glob("lib-dynload/*.so")),
    ]
    linked = set(re.findall(r"(/\S+) \(0x", _output("ldd", *programs)))
    [libc] = (Path(path) for path in linked if path.endswith("/libc.so.6"))
    parts = [libc.with_name(name) for name in ("librt.so.1", "libpthread.so.0", "libdl.so.2")]
    buffer = io.BytesIO(busybox_files())
    with tarfile.open(fileobj=buffer, mode="a", dereference=True) as archive:
        for path in (*programs, *linked, *parts, *library.rglob("*.py")):
            archive.add(path)
        archive.add(programs[1], "bin/bash")
    engine.api.import_image_from_data(buffer.getvalue(), GLIBC, changes=["ENV SHELL=/bin/bash"])
