"""Converters from a framework's own output to events, usage and coverage. None imports its framework."""

from ._base import Converter
from ._chat import ChatCompletions
from ._responses import Responses

__all__ = ["ChatCompletions", "Converter", "Responses"]
