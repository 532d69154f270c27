import pytest
from hypothesis import settings

from sdk_python.tests.wire import adapter

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture
async def scripted():
    async with adapter() as running:
        yield running
