import tempfile
from pathlib import Path

import pytest

from niceeval.sandbox import bubblewrap, docker, host, open_workspace
from tests.support.sandboxes import BUSYBOX, OTHER_USER, docker_engine
from tests.support.system import need


@pytest.fixture(autouse=True)
def temporary(monkeypatch, request, tmp_path):
    """Where sandboxes make their folders. No test reaches the machine's own cache or Docker engine."""
    slow = request.node.get_closest_marker("slow")
    engine = request.getfixturevalue("engine").host if slow else None
    # Asking for tmp_path settles where pytest keeps its own folders before TMPDIR moves.
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "tmp")
        folder.mkdir()
        monkeypatch.setenv("NICEEVAL_CACHE", f"{root}/cache")
        monkeypatch.setenv("DOCKER_HOST", engine or f"unix://{root}/no-engine")
        monkeypatch.setenv("TMPDIR", str(folder))
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        yield folder


@pytest.fixture(scope="session")
def engine():
    with docker_engine() as running:
        yield running


@pytest.fixture(
    params=[
        "host",
        "bubblewrap",
        pytest.param("docker", marks=pytest.mark.slow),
        pytest.param("docker-user", marks=pytest.mark.slow),
    ]
)
def provider(request):
    if request.param == "host":
        return host()
    if request.param == "bubblewrap":
        need("bwrap")
        return bubblewrap(network=False)
    return docker(BUSYBOX, network=False) if request.param == "docker" else docker(OTHER_USER)


@pytest.fixture
async def ws():
    need("bwrap")
    async with open_workspace(bubblewrap(network=False)) as workspace:
        yield workspace
