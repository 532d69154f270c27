"""The one way in which niceeval asks a model: for judges, classification and simulated users.

Importing it is cheap. The providers' client libraries are loaded at the first request.
"""

from niceeval.llm.credentials import Credentials, find_credentials
from niceeval.llm.errors import ModelError
from niceeval.llm.messages import Message, Receipt, Reply, Tool, ToolUse
from niceeval.llm.options import Model
from niceeval.llm.pool import Models

__all__ = [
    "Credentials",
    "Message",
    "Model",
    "ModelError",
    "Models",
    "Receipt",
    "Reply",
    "Tool",
    "ToolUse",
    "find_credentials",
]
