"""Receives an agent's OpenTelemetry spans. They are drawn, and never judged."""

from niceeval.telemetry.hub import AttemptTraces, Forward, TraceHub
from niceeval.telemetry.options import Telemetry

__all__ = ["AttemptTraces", "Forward", "Telemetry", "TraceHub"]
