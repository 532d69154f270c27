"""An adapter's process leaves nothing behind, wherever the runner dies."""

import os
import subprocess
import sys
import tempfile

from tests.support.suites import wait_for

DIES_AT_EACH_LINE = """
import asyncio, itertools, os, sys
from niceeval import launch
from niceeval.client import process

async def start_and_stop():
    adapter = process.AdapterProcess(launch("cat"), process.Output())
    await adapter.start()
    await adapter.stop()

for last in itertools.count():
    if not os.fork():
        lines = itertools.count()

        def trace(frame, event, _):
            if frame.f_code.co_filename == process.__file__:
                return os._exit(9) if next(lines) == last else trace

        sys.settrace(trace)
        asyncio.run(start_and_stop())
        os._exit(0)
    if os.waitstatus_to_exitcode(os.wait()[1]) != 9:
        sys.exit(print(last))
"""


def test_its_folder_goes_whichever_line_the_runner_dies_at():
    # A longer path would not fit a socket, and the adapter would go elsewhere.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        argv, env = [sys.executable, "-c", DIES_AT_EACH_LINE], os.environ | {"TMPDIR": folder}
        done = subprocess.run(argv, env=env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        assert int(done.stdout) > 30
        wait_for(lambda: not os.listdir(folder))
