import json
import os

from niceeval import define_eval
from niceeval.expect import equals

SANDBOX = bool(os.environ["FAULTS_SANDBOX"])
MISDEEDS = ["none", "file" if SANDBOX else "call", "none", "tokens"]
CASES = [
    {"id": f"{MISDEEDS[n % 4]}-{n}", "misdeed": MISDEEDS[n % 4]}
    for n in range(int(os.environ["FAULTS_CASES"]))
]
# The sign tells the trial when to strike. A command that is cut short finds nothing.
SEARCH = "touch /signs/$(hostname); sleep 0.3; grep -h forbidden /data/*; rm -f /signs/$(hostname)"


@define_eval(cases=CASES)
async def behaves(t, case):
    for turn, misdeed in enumerate(("none", case["misdeed"]), 1):
        await t.send(json.dumps({"life": int(os.environ["FAULTS_LIFE"]), "turn": turn, "misdeed": misdeed}))
    t.message_includes("done")
    t.not_called_tool("forbidden")
    t.max_tokens(100)
    if SANDBOX:
        t.sandbox.file_changed("turn1")
        t.sandbox.not_in_diff("forbidden")
    if os.environ["FAULTS_SANDBOX"] == "compose":
        t.check((await t.sandbox.service("store").shell(SEARCH)).stdout, equals(""))
