"""Copied into test suites: short ways to write the scripted agent's instructions."""

import json
import sys

from niceeval import launch


def scripted(**env):
    return launch(sys.executable, "-m", "niceeval_sdk.scripted", env=env)


def script(*steps):
    return json.dumps([each for step in steps for each in (step if isinstance(step, list) else [step])])


def do(name, /, **fields):
    return {"do": name, **fields}


def emit(type, **fields):
    return do("emit", event={"type": type, **fields})


def say(text, **fields):
    return emit("message", text=text, **fields)


def call(name, input=None, output=None, status="completed", id="c1", **fields):
    """A call, and its result unless `status` is None."""
    called = emit("action.called", callId=id, name=name, input=input, **fields)
    return [called, emit("action.result", callId=id, status=status, output=output)] if status else [called]


def ask(id="r1", options=("approve", "deny"), **fields):
    return emit(
        "input.requested", request={"id": id, "options": [{"id": each} for each in options], **fields}
    )


def usage(input=10, output=5, **fields):
    return do("usage", inputTokens=input, outputTokens=output, **fields)


def end(status="completed", **fields):
    return do("end", status=status, **fields)
