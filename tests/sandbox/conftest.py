import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from niceeval.sandbox import bubblewrap, docker, host, open_workspace
from tests.support.sandboxes import BUSYBOX, OTHER_USER, docker_engine
from tests.support.system import need


@contextmanager
def _own_folders(engine):
    """Gives where sandboxes make their folders. No test reaches the machine's own cache or Docker engine."""
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as monkeypatch:
        folder = Path(root, "tmp")
        folder.mkdir()
        monkeypatch.setenv("NICEEVAL_CACHE", f"{root}/cache")
        monkeypatch.setenv("DOCKER_HOST", engine.host if engine else f"unix://{root}/no-engine")
        monkeypatch.setenv("TMPDIR", str(folder))
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        yield folder


@pytest.fixture(scope="session")
def own_folders():
    return _own_folders


@pytest.fixture(autouse=True)
def temporary(request, tmp_path):
    # Asking for tmp_path settles where pytest keeps its own folders before TMPDIR moves.
    slow = request.node.get_closest_marker("slow")
    with _own_folders(request.getfixturevalue("engine") if slow else None) as folder:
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


@pytest.fixture(scope="module", params=["bubblewrap", pytest.param("docker", marks=pytest.mark.slow)])
def isolated(request):
    """A provider as an experiment writes it, and the engine that it needs."""
    if request.param == "docker":
        return f'docker("{OTHER_USER}", network=False)', request.getfixturevalue("engine")
    need("bwrap")
    return "bubblewrap(network=False)", None


@pytest.fixture
async def ws():
    need("bwrap")
    async with open_workspace(bubblewrap(network=False)) as workspace:
        yield workspace
