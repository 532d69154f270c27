"""The suite's adapter, made to withhold the shared stream, so that the runner uses ordinary calls."""

import dataclasses
import runpy
from pathlib import Path

from niceeval_sdk import _service

describe = _service._description
_service._description = lambda agent: dataclasses.replace(describe(agent), shared_stream=False)
runpy.run_path(str(Path(__file__).parent / "suite/adapter.py"))
