"""The example's scripted model, and more things for it to do."""

import runpy
import time
from dataclasses import replace
from pathlib import Path

from niceeval.testing import Call, Reply, Shell, Tokens, WriteFile

example = runpy.run_path(str(Path(__file__).with_name("scripted_model.py")))

TRACK = Call("track_parcel", {"parcel": "PX-7"})
PLANS = {
    "Go round in circles": [[TRACK]] * 99,
    "Do it all": [[TRACK, Call("refund", {"order": 1}), Call("refund", {"order": 2})]],
    "Use one id": [[Call("find_order", {"order": 1042}, "call_0")], [replace(TRACK, id="call_0")]],
    "Get it wrong": [[Call("find_order", {"order": "soon"})]],
    "Delegate": [[Call("research", {"input": "Look outside"})]],
    "Use a subagent": [
        [Call("Agent", {"description": "look", "prompt": "Look outside", "run_in_background": False})]
    ],
    "Look outside": [[TRACK]],
    "Hand over": [[Call("transfer_to_Billing")]],
    "Ask the page": [[Call("locate"), TRACK]],
    "Break the rules": [[Call("refund", {"order": 666})]],
    "Do some work": [[WriteFile("notes.txt", "hi")], [Shell("echo no; exit 3")]],
}

REPLIES = {
    "Use a wrong key": Reply(error=401),
    "Answer in JSON": '{"city": "Leeds"}',
    "Say nothing of tokens": Reply("Done.", tokens=Tokens()),
    "Think aloud": "<think>Canberra, perhaps?</think>\n\nSydney",
    "Run out of tokens": Reply("The answer is", stop="length"),
    "Hit the rate limit": Reply(error=429, retry_after=0.1),
    "Spend the quota": Reply(fault="quota"),
}


def script(conversation):
    if conversation.step > 20:
        time.sleep(1)  # so that a busy runner still cancels before the plan runs out
    lines = conversation.prompt.splitlines()
    # First, since the prompt that was never answered is still there.
    if "Never mind" in conversation.prompt:
        return "All right."
    for line in REPLIES.keys() & lines:
        return REPLIES[line]
    for plan in (PLANS[line] for line in lines if line in PLANS):
        if conversation.step >= len(plan):
            return Reply("Done.", thinking="That was all.")
        return Reply(calls=[offered(conversation, call) for call in plan[conversation.step]])
    return example["script"](conversation)


def offered(conversation, call):
    if not isinstance(call, Call):
        return call
    names = (name for name in conversation.tools if name.lower().endswith(call.name.lower()))
    return replace(call, name=next(names, call.name))
