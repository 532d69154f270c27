# mypy: ignore-errors
"""Runs in the sandbox, on bub's Python: `bub run`, with a plugin that prints each step as a line of JSON.

Its arguments are the folder that bub is in, then `--version`, or a session's id and more arguments for
`bub run`. The prompt is on stdin.
"""

import contextvars
import importlib.metadata
import itertools
import json
import os
import sys
from pathlib import Path


def main(folder, session, *more):
    # stdout is kept for these lines alone.
    lines = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.path[:0] = [folder] if folder else []

    def say(**line):
        print(json.dumps(line, default=str), file=lines, flush=True)

    from bub.framework import BubFramework
    from bub.tracing import configure_otlp

    framework = BubFramework()
    framework.load_hooks()
    plugins = importlib.metadata.entry_points(group="bub")
    for plugin in plugins:
        if not framework.plugin_manager.has_plugin(plugin.name):
            sys.exit(f"bub's plugin {plugin.name} did not load")
    if session == "--version":
        found = [{"name": plugin.dist.name, "version": plugin.dist.version} for plugin in plugins]
        say(version=importlib.metadata.version("bub"), plugins=found)
        return

    configure_otlp()
    framework.plugin_manager.register(reporter(say), name="niceeval")
    say(type="session", id=session)
    try:
        framework.create_cli_app()(
            ["run", "--session-id", session, *more, "--", sys.stdin.read()], standalone_mode=False
        )
    except Exception as error:
        say(type="end", error=str(error) or repr(error))
    else:
        say(type="end", error=None)


def reporter(say):
    from bub import hookimpl
    from bub.builtin.model_runner import ModelRunner

    # Each tool call runs in a task of its own, and a subagent within its call's.
    calls = contextvars.ContextVar("calls", default=("",))
    numbers, offered = itertools.count(1), set()
    thoughts, reasoning_text = {}, ModelRunner.reasoning_text

    def overhear(reasoning):
        text = reasoning_text(reasoning)
        thoughts.setdefault(calls.get()[-1], []).append(text)
        return text

    # No hook is shown the model's reasoning.
    ModelRunner.reasoning_text = staticmethod(overhear)

    class Reporter:
        @hookimpl
        def system_prompt(self, prompt, state):
            file = os.environ.get("NICEEVAL_SYSTEM_PROMPT_FILE")
            return Path(file).read_text("utf-8") if file else ""

        @hookimpl
        def after_llm_call(self, request, result):
            offered.update(name.replace(".", "_") for name in request.tool_names)
            error = result.error and (str(result.error) or repr(result.error))
            status = getattr(result.error, "status_code", None)
            headers = getattr(getattr(result.error, "response", None), "headers", {})
            delays = {name: headers[name] for name in ("retry-after", "retry-after-ms") if name in headers}
            thinking = "".join(thoughts.pop(calls.get()[-1], ()))
            said = {"model": request.model, "thinking": thinking, "text": result.text, "usage": result.usage}
            say(type="reply", parent=calls.get()[-1], error=error, status=status, headers=delays, **said)

        @hookimpl(tryfirst=True)
        def before_tool_call(self, call):
            id, name = f"call-{next(numbers)}", call.tool.replace(".", "_")
            say(type="call", parent=calls.get()[-1], id=id, name=name, input=call.arguments)
            calls.set((*calls.get(), id))

        @hookimpl(tryfirst=True)
        def after_tool_call(self, call, result):
            *outer, id = calls.get()
            calls.set(tuple(outer))
            name, cause = call.tool.replace(".", "_"), result.error and result.error.__cause__
            error = result.error and str(cause or result.error)
            if name not in offered and not getattr(call.context, "code_mode", False):
                error = error or str(result.result)
            # A tool that broke has its exception as the cause; a plugin's veto has none.
            denied = bool(result.error and not cause and result.error.__traceback__ is None)
            ended = {"output": result.result, "error": error, "denied": denied}
            say(type="result", parent=outer[-1], id=id, name=name, **ended)

    return Reporter()


if __name__ == "__main__":
    main(*sys.argv[1:])
