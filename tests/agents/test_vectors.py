"""Claude and pi are converted in Python and in TypeScript. These are the vectors that the latter runs."""

import json
from collections import Counter

import pytest

from niceeval.agents.converters import ClaudeCode, Pi, tables
from niceeval_sdk import ABSENT
from niceeval_sdk.converters._values import result
from tests.support.system import REPO

FILES = {"claude-agent": ClaudeCode, "claude-agent-edges": ClaudeCode, "pi": Pi, "pi-edges": Pi}
VECTORS = [
    pytest.param(kind, vector, id=f"{file}: {vector['name']}")
    for file, kind in FILES.items()
    for vector in json.loads((REPO / f"tests/vectors/{file}.json").read_text())
]


def comparable(events):
    """Python spells out the defaults, and leaves an output that is JSON as text."""
    defaults = {"role": "assistant", "tool": "unknown", "targets": [], "remoteUrl": ""}
    return [defaults | event | {"output": result(event.get("output"))} for event in events]


def totals(usage):
    """The sums, and for each request whether its input and output are known."""
    entries = [{name.replace("_", "").lower(): n for name, n in each.items()} for each in usage]
    summed = sum(
        (Counter({name: n for name, n in each.items() if name != "model"}) for each in entries), Counter()
    )
    return summed, [
        ("inputtokens" in each, "outputtokens" in each) for each in entries if each.get("requests")
    ]


@pytest.mark.parametrize(("kind", "vector"), VECTORS)
def test_python_reads_what_typescript_reads(kind, vector):
    converter = kind()
    for item in vector["items"]:
        converter.feed(item)
    turn = converter.end()
    assert comparable(turn.events) == comparable(vector["events"])
    assert (turn.status, turn.coverage) == (vector["status"], vector["coverage"]), turn.coverage_note
    assert (turn.data, totals(converter.usage)) == (vector.get("data", ABSENT), totals(vector["usage"]))


def test_structured_output_belongs_to_its_own_turn():
    converter, ended = ClaudeCode(), {"type": "result", "subtype": "success", "is_error": False}
    converter.feed(ended | {"structured_output": [1]})
    assert converter.end().data == [1]
    converter.feed(ended)
    assert converter.end().data is ABSENT


def test_typescript_has_the_same_tables():
    generated = (REPO / "sdk_node/src/converters/tables.ts").read_text().partition("TABLES = ")[2]
    same = json.loads(generated.rstrip(";\n")) == {"tools": tables.TOOLS, "ignored": tables.IGNORED}
    assert same, "run python scripts/generate_tables.py"
