"""Stands in for a hosted model, so that the example needs no key. It goes only by what it is sent."""

import re

from niceeval.testing import Call, Conversation, Reply, Tokens


def script(conversation: Conversation) -> Reply:
    answer = respond(conversation)
    if isinstance(answer, list):
        return Reply(calls=[Call(offered(conversation, call.name), call.input) for call in answer])
    if "few words" not in conversation.system:
        answer += " Is there anything else that I can do for you today?"
    return Reply(answer, tokens=Tokens(input=100, cache_read=30, output=len(answer.split())))


def respond(conversation: Conversation) -> str | list[Call]:
    prompt, results = conversation.prompt, " ".join(result.output for result in conversation.results)
    if "What is my name?" in prompt:
        name = re.search(r"My name is (\w+)", conversation.text)
        return f"You are {name[1]}." if name else "You have not told me."
    if "What kind of shop" in prompt:
        return "A bicycle shop." if "bicycle" in conversation.system else "I do not know."
    if asked := re.search(r"Refund orders? (.*)", prompt):
        if not results:
            return [Call("refund", {"order": int(order)}) for order in re.findall(r"\d+", asked[1])]
        return "It is refunded." if '"refunded"' in results else "The refund was not made."
    if asked := re.search(r"Where is order (\d+)", prompt):
        if not results:
            return [Call("find_order", {"order": int(asked[1])})]
        if "Leeds" in results:
            return "It is in Leeds."
        parcel = re.search(r"PX-\d+", results)
        return [Call("track_parcel", {"parcel": parcel[0]})] if parcel else "I cannot find that order."
    return "Hello."


def offered(conversation: Conversation, name: str) -> str:
    """A tool from an MCP server has the server's name before its own."""
    return next((tool for tool in conversation.tools if tool.endswith(name)), name)
