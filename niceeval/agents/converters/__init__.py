"""Converters from a coding agent's own output to events, usage and coverage. They do no I/O.

`feed` takes one line, and `end` returns the turn. One converter reads all the turns of a conversation.
"""

from niceeval.agents.converters.acp import Acp
from niceeval.agents.converters.base import AgentBroke, LineConverter
from niceeval.agents.converters.bub import Bub
from niceeval.agents.converters.claude_code import ClaudeCode
from niceeval.agents.converters.codex import Codex
from niceeval.agents.converters.gemini import Gemini
from niceeval.agents.converters.opencode import OpenCode
from niceeval.agents.converters.pi import Pi

__all__ = ["Acp", "AgentBroke", "Bub", "ClaudeCode", "Codex", "Gemini", "LineConverter", "OpenCode", "Pi"]
