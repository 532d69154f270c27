import pytest

from niceeval.telemetry import Telemetry, TraceHub


@pytest.fixture
def warnings():
    return []


@pytest.fixture
async def open_hub(warnings):
    hubs = []

    def open_hub(wait=0, **options):
        hubs.append(TraceHub(Telemetry(wait=wait, **options), warnings.append))
        return hubs[-1]

    yield open_hub
    for hub in hubs:
        await hub.close()
