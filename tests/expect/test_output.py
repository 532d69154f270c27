"""A failed command's output is cut to its failures."""

import random
import re
import subprocess
import sys

from niceeval.expect.output import MAX_LINES, telling_lines
from tests.support.system import need

UNITTEST = """
import unittest, warnings
class Work(unittest.TestCase): pass
for n in range(301):
    setattr(Work, f"test_error_{n:03}", lambda self, n=n: self.assertNotEqual(n, 150, "off by one"))
unittest.main(verbosity=2, exit=False)
for n in range(40): warnings.warn(f"old call {n}")
"""
NODE = """
const { test } = require("node:test"), assert = require("node:assert");
for (let n = 0; n < 301; n++) test(`error ${n}`, () => assert.ok(n !== 150, "off by one"));
"""


def test_the_failure_of_real_test_runners_is_kept():
    for command in ([sys.executable, "-c", UNITTEST], [need("node"), "-e", NODE]):
        done = subprocess.run(command, capture_output=True, text=True)
        kept = "\n".join(telling_lines(done.stdout + done.stderr))
        assert "off by one" in kept and "150" in kept, kept


def test_every_line_is_shown_or_counted():
    dice = random.Random(19)
    for _ in range(200):
        share = dice.choice([0, 0.02, 0.5, 1])
        lines = [f"{'FAIL' if dice.random() < share else 'line'} {n}" for n in range(dice.randrange(1, 90))]
        kept, at = telling_lines("\n".join(lines)), 0
        for line in kept:
            cut = re.fullmatch(r"… (\d+) lines left out", line)
            assert cut or line == lines[at]
            at += int(cut[1]) if cut else 1
        assert at == len(lines) and len(kept) <= MAX_LINES
        assert next((line for line in lines if "FAIL" in line), lines[-1]) in kept
