"""`t`: what an eval drives the agent and asserts with."""

from niceeval.context.eval_context import EvalContext
from niceeval.context.limits import Limits
from niceeval.context.recorder import Agent, Recorder, StopEval
from niceeval.context.sandbox import EvalSandbox
from niceeval.context.session import Session
from niceeval.context.talk import Talk
from niceeval.context.turn import Turn

__all__ = ["Agent", "EvalContext", "EvalSandbox", "Limits", "Recorder", "Session", "StopEval", "Talk", "Turn"]
