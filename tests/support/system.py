"""What tests need from the machine."""

import os
import shutil
import socket
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]


def missing(reason):
    """Skips the test, except in CI, where a missing package must not hide it."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def need(program):
    """The path of a system program that the test cannot do without."""
    return shutil.which(program) or missing(f"{program} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
