import pytest

from tests.support.sandboxes import docker_engine


@pytest.fixture(scope="session")
def engine():
    with docker_engine() as running:
        yield running


@pytest.fixture(scope="module")
def on_engine(engine, tmp_path_factory):
    """The variables that keep a run on the tests' own engine and cache."""
    return {"DOCKER_HOST": engine.host, "NICEEVAL_CACHE": str(tmp_path_factory.mktemp("cache"))}
