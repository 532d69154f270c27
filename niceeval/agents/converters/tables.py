"""The agents' tool names, and their lines that hold no evidence. The TypeScript SDK has the same tables.

After a change to tables.json, run `python scripts/generate_tables.py`.
"""

import json
from pathlib import Path

from niceeval_sdk.events import Tool

_TABLES = json.loads(Path(__file__).with_suffix(".json").read_bytes())
TOOLS: dict[Tool, dict[str, list[str]]] = _TABLES["tools"]
"""For each canonical tool: the agents' `names` for it, and the keys of its input that hold `targets`."""
IGNORED: dict[str, list[str]] = _TABLES["ignored"]
"""The kinds of line that a converter may skip and still claim complete coverage."""
