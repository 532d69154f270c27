"""A scripted model server, for trying agents and suites without a key or a bill."""

from niceeval.testing.conversation import Conversation, Message, Result
from niceeval.testing.replies import Call, Reply, Shell, Tokens, WriteFile
from niceeval.testing.scripts import Rule, Script, load_script
from niceeval.testing.server import Request, ScriptedModel

__all__ = [
    "Call",
    "Conversation",
    "Message",
    "Reply",
    "Request",
    "Result",
    "Rule",
    "Script",
    "ScriptedModel",
    "Shell",
    "Tokens",
    "WriteFile",
    "load_script",
]
