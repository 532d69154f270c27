"""Writes the converters' tables into the TypeScript SDK, which is installed without the Python package."""

import json
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = "niceeval/agents/converters/tables.json"

tables = json.dumps(json.loads((ROOT / SOURCE).read_bytes()), indent=1)
(ROOT / "sdk_node/src/converters/tables.ts").write_text(
    f"// Generated from {SOURCE} by scripts/generate_tables.py. Do not edit.\n"
    f"// prettier-ignore\nexport const TABLES = {tables};\n"
)
