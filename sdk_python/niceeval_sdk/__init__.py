"""Put a Python agent behind a niceeval adapter: write `send`, then `serve(define_agent(...))`."""

from . import events
from ._agent import Agent, Retryable, SpanRule, Tracing, define_agent, define_sandbox_agent
from ._context import AgentContext, Telemetry
from ._process import CommandResult, Process, SandboxError
from ._sandbox import Sandbox
from ._server import serve, serve_async
from ._session import Session
from ._sync import SyncProcess, SyncSandbox
from ._turn import Attachment, Coverage, InputResponse, Turn, TurnInput, TurnStatus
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
    "define_agent",
    "define_sandbox_agent",
    "events",
    "serve",
    "serve_async",
]
