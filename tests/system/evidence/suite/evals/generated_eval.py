"""An eval for each line of cases.json: one assertion, on one conversation, degraded in one way."""

import inspect
import json
import os
from pathlib import Path

from conversations import conversation
from probes import IN_SANDBOX, PROBES, SCOPES, Draw

from niceeval import Limits, define_eval
from niceeval.expect import is_defined


def generate(case):
    name, seed = case["probe"], case["seed"]
    run, limit = PROBES[name].run, name.startswith("limits.") and name.removeprefix("limits.")

    async def evaluate(t):
        if os.environ.get("LUCKY"):
            t.check("an earlier run, with a better draw", is_defined())
            return
        prompts = [
            json.dumps([seed, case["degradation"], case["share"], n]) for n in range(len(conversation(seed)))
        ]
        scope, turns, count = await SCOPES[case["scope"]](t, prompts)
        if not limit and inspect.iscoroutine(pending := run(Draw(seed, t, scope, turns[-1], count))):
            await pending

    limits = Limits(**{limit: run(Draw(seed))}) if limit else None
    tags = ["sandbox" if name in IN_SANDBOX else "remote", case["degradation"]]
    return define_eval(limits=limits, tags=tags)(evaluate)


for number, case in enumerate(json.loads((Path(__file__).parents[1] / "cases.json").read_text())):
    globals()[f"e{number}"] = generate(case)
