"""Put a Python agent behind a niceeval adapter: write `send`, then `serve(define_agent(...))`."""

from . import events
from ._agent import Agent, SpanRule, Tracing, define_agent, define_sandbox_agent
from ._context import AgentContext, Gateway, Telemetry
from ._history import HistoryCall, HistoryMessage, chat_messages
from ._process import CommandResult, Process, SandboxError, SyncProcess
from ._sandbox import Sandbox, SyncSandbox
from ._server import serve, serve_async
from ._session import Session
from ._turn import Attachment, Coverage, InputResponse, Retryable, Turn, TurnInput, TurnStatus
from ._values import ABSENT
from .events import Event

__all__ = [
    "ABSENT",
    "Agent",
    "AgentContext",
    "Attachment",
    "CommandResult",
    "Coverage",
    "Event",
    "Gateway",
    "HistoryCall",
    "HistoryMessage",
    "InputResponse",
    "Process",
    "Retryable",
    "Sandbox",
    "SandboxError",
    "Session",
    "SpanRule",
    "SyncProcess",
    "SyncSandbox",
    "Telemetry",
    "Tracing",
    "Turn",
    "TurnInput",
    "TurnStatus",
    "chat_messages",
    "define_agent",
    "define_sandbox_agent",
    "events",
    "serve",
    "serve_async",
]
