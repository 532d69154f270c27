"""The model that the real frameworks talk to."""

from niceeval.testing import Call, Reply

PLANS = {
    "weather": [[Call("weather", {"city": "Oslo"})], [Call("explode", {})]],
    "refund one": [[Call("refund", {"order": 1})]],
    "refund two": [
        [Call("weather", {"city": "Oslo"}), Call("refund", {"order": 1}), Call("refund", {"order": 2})]
    ],
    "delegate": [[Call("research", {"input": "look outside"})]],
    "look outside": [[Call("weather", {"city": "Rome"})]],
    "hand over": [[Call("transfer_to_billing", {})]],
    "loop": [[Call("weather", {"city": "Oslo"})]] * 99,
}


def script(conversation):
    prompt = conversation.prompt.splitlines()[-1]
    plan = PLANS.get(prompt, [])
    if conversation.step < len(plan):
        return Reply(calls=plan[conversation.step])
    if prompt == "recall":
        return "yes" if "hello" in conversation.text else "no"
    return '{"city": "Oslo"}' if prompt == "structured" else "done"
