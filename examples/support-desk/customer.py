"""A stand-in for the model that plays the customer, so that this example needs no key.

It gets the same requests as a real model, over HTTP on this machine, and answers them by rules.
"""

import re
from contextlib import ExitStack
from functools import cache

from niceeval import Model
from niceeval.testing import Conversation, ScriptedModel

_running = ExitStack()


@cache
def stand_in() -> Model:
    """Starts the stand-in, which serves until the process ends."""
    server = _running.enter_context(ScriptedModel(play))
    return Model(model="stand-in", base_url=server.openai_url)


def play(conversation: Conversation) -> str:
    """The customer's next message. The goal is in the system prompt, and the agent's words are the prompt."""
    goal, heard = conversation.system.rpartition("Your goal:")[2], conversation.prompt
    if "Options:" in heard:
        return "no" if "change your mind" in goal else "yes"
    if asked := re.search(r"Which (\w+)", heard):
        fact = re.search(rf"Your (?:new )?{asked[1]} is (.+?)\.(?:\s|$)", goal)
        return f"It is {fact[1]}." if fact else "[GIVE UP] I do not know."
    said = [message.text for message in conversation.messages if message.role == "assistant"]
    for wish in re.findall(r"[Yy]ou want to (.+?)\.(?:\s|$)", goal):
        if f"Please {wish}." not in said:
            return f"Please {wish}."
    return "[GIVE UP] The agent refuses." if "I cannot" in heard else "[DONE] I need nothing else."
