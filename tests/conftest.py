import pytest
from hypothesis import settings

from tests.support.suites import Suite

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture
def suite(tmp_path):
    return Suite.scripted(tmp_path / "suite")
