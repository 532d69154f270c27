"""Turns a script's reply into what a provider would send for it."""

import dataclasses
import json
import uuid

from niceeval.testing import tools
from niceeval.testing.conversation import Conversation, Message
from niceeval.testing.providers import Provider
from niceeval.testing.replies import Call, Reply, Tokens
from niceeval.testing.wire.common import Completion

CHARACTERS_PER_TOKEN = 4


def within_context(conversation: Conversation, provider: Provider) -> Conversation:
    """What the model gets to see. Like Ollama, it keeps half a context's worth of a prompt's end."""
    if provider.context is None or _length(conversation) <= provider.context:
        return conversation
    end = conversation.text[-(provider.context // 2 + 2) * CHARACTERS_PER_TOKEN :]
    return dataclasses.replace(conversation, system="", messages=(Message("user", end),))


def complete(reply: Reply, conversation: Conversation, provider: Provider) -> Completion:
    """The reply with its `output` in the form that was asked for, and its tokens as the API counts them."""
    text, calls = reply.text, list(reply.calls)
    if reply.output is not None:
        if tool := _output_tool(conversation, provider):
            calls.append(Call(tool, reply.output))
        else:
            text = json.dumps(reply.output)
    resolved = tuple(tools.resolve(call, conversation.tools) for call in calls)
    tokens = _counted(reply.tokens, conversation, provider)
    return Completion(
        uuid.uuid4().hex, conversation.model, text, reply.thinking, resolved, tokens, reply.stop
    )


def _output_tool(conversation: Conversation, provider: Provider) -> str | None:
    if conversation.output_schema is not None or conversation.tool_choice in ("none", *provider.ignores):
        return None
    if len(conversation.tools) > 1 and not conversation.named_tool:
        raise LookupError(
            f"`output` fits several tools; use `calls` with one of {sorted(conversation.tools)}"
        )
    return conversation.named_tool or next(iter(conversation.tools), None)


def _counted(tokens: Tokens, conversation: Conversation, provider: Provider) -> Tokens:
    if provider.context is not None:
        return dataclasses.replace(tokens, input=_length(conversation), cache_read=0, cache_write=0)
    if conversation.api in ("anthropic", "bedrock"):
        return tokens
    return dataclasses.replace(tokens, input=tokens.input + tokens.cache_write, cache_write=0)


def _length(conversation: Conversation) -> int:
    return -(-len(conversation.text) // CHARACTERS_PER_TOKEN)
