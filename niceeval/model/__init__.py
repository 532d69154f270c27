"""Events, turns, usage and outcomes: plain data, with no I/O."""

from niceeval.model.adapters import (
    AdapterSpec,
    Endpoint,
    Identity,
    Launch,
    OptionNames,
    SpanRule,
    TlsFiles,
    Tracing,
)
from niceeval.model.base import Options, Record, UsageError
from niceeval.model.events import AgentEvent, Event, InputOption, InputRequest
from niceeval.model.evidence import (
    Answer,
    Claim,
    Evidence,
    FileChange,
    JudgeCall,
    JudgeQuestion,
    LogLine,
    Question,
    Span,
)
from niceeval.model.outcomes import Assertion, AttemptResult, ErrorKind, Outcome
from niceeval.model.runs import EvalInfo, ExperimentInfo, RunInfo, Settings
from niceeval.model.transcript import AttemptError, Subscriber, Transcript
from niceeval.model.turns import Attachment, Exchange, InputResponse, SubagentCall, ToolCall, TurnRecord
from niceeval.model.usage import ModelUsage, Pricer, Spend, Usage

__all__ = [
    "AdapterSpec",
    "AgentEvent",
    "Answer",
    "Assertion",
    "Attachment",
    "AttemptError",
    "AttemptResult",
    "Claim",
    "Endpoint",
    "ErrorKind",
    "EvalInfo",
    "Event",
    "Evidence",
    "Exchange",
    "ExperimentInfo",
    "FileChange",
    "Identity",
    "InputOption",
    "InputRequest",
    "InputResponse",
    "JudgeCall",
    "JudgeQuestion",
    "Launch",
    "LogLine",
    "ModelUsage",
    "OptionNames",
    "Options",
    "Outcome",
    "Pricer",
    "Question",
    "Record",
    "RunInfo",
    "Settings",
    "Span",
    "SpanRule",
    "Spend",
    "SubagentCall",
    "Subscriber",
    "TlsFiles",
    "ToolCall",
    "Tracing",
    "Transcript",
    "TurnRecord",
    "Usage",
    "UsageError",
]
