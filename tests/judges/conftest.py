import os

import pytest

from niceeval.judges import Judges


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "BRAINTRUST_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
async def judges():
    judges = Judges()
    yield judges
    await judges.close()
