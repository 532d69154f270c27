import pytest

from tests.cluster.nodes import network


@pytest.fixture(scope="module")
def net():
    with network() as made:
        yield made
