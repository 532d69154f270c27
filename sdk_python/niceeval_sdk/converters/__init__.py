"""Converters from a framework's own output to events, usage and coverage. They import no framework."""

from ._agents import OpenAIAgents
from ._base import Converter
from ._chat import ChatCompletions
from ._langgraph import LangGraph
from ._responses import Responses
from ._usage import request_usage

__all__ = ["ChatCompletions", "Converter", "LangGraph", "OpenAIAgents", "Responses", "request_usage"]
