"""Writes promptfoo's files in the current folder, then becomes promptfoo."""

import json
import os
from pathlib import Path

PROVIDER = """
module.exports = class {
  id() { return "instant"; }
  async callApi(text) {
    const seconds = Number(process.env.BENCH_SLEEP);
    if (seconds) await new Promise((done) => setTimeout(done, seconds * 1000));
    const calls = ["lookup", "refund"].map((name) => ({ name, input: { order: 1 }, output: "ok" }));
    return { output: JSON.stringify({ text: `echo ${text}`, calls }) };
  }
};
"""
CONFIG = {
    "prompts": ["{{text}}"],
    "providers": ["file://provider.cjs"],
    "defaultTest": {
        "assert": [{"type": "contains", "value": each} for each in ("{{text}}", "lookup", "refund")]
    },
    "tests": [{"vars": {"text": f"case {n}"}} for n in range(int(os.environ["BENCH_CASES"]))],
}

Path("provider.cjs").write_text(PROVIDER)
Path("promptfooconfig.json").write_text(json.dumps(CONFIG))
flags = ["--no-table", "--no-progress-bar", "--max-concurrency", os.environ["BENCH_WIDTH"]]
os.execvp("promptfoo", ["promptfoo", "eval", *flags])
