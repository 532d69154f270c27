"""A stand-in for the model, which follows the skill if the agent shows it one."""

import re

from niceeval.testing import Call, Conversation, Reply, Shell, WriteFile

KINDS = {"fixes": "fixed", "adds": "added", "removes": "removed"}


def script(conversation: Conversation) -> Reply | str:
    change = re.search(r"ticket (\d+) (\w+) [\w -]+", conversation.prompt)
    assert change, "the prompt names no change"
    steps = [Shell(f"echo '- {change[0]}' >> CHANGELOG.md")]
    if "Use when asked to record a change" in conversation.text:
        steps = [Call("Skill", {"skill": "changelog"})]
    if "Write each entry to its own file" in conversation.text:
        steps.append(WriteFile(f"changes/{change[1]}.{KINDS[change[2]]}.md", f"{change[0]}.\n"))
    return Reply(calls=[steps[conversation.step]]) if conversation.step < len(steps) else "Recorded."
