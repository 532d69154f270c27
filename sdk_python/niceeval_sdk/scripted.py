"""The agent that conformance runs against: it reads each turn's text as instructions."""

import asyncio
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

from . import (
    ABSENT,
    AgentContext,
    Process,
    Retryable,
    SandboxError,
    SpanRule,
    Tracing,
    Turn,
    TurnInput,
    chat_messages,
    define_agent,
    define_sandbox_agent,
    events,
    serve,
)

Step = dict[str, Any]

_open: set[str] = set()
_cleanups: Counter[str] = Counter()
_teardowns: Counter[str] = Counter()


class _Script:
    def __init__(self, input: TurnInput, ctx: AgentContext) -> None:
        self.input = input
        self.ctx = ctx
        self.values: list[Any] = []

    async def run(self, steps: list[Step]) -> Turn:
        end: Step = {}
        for step in steps:
            if step["do"] == "end":
                end = step
                break
            try:
                value = await self._step(step)
            except SandboxError as error:
                value = {"error": error.code}
            if value is not ABSENT:
                self.values.append(value)
        return Turn(
            status=end.get("status", "completed"),
            events=end.get("events", ()),
            data=end.get("data", self.values or ABSENT),
            coverage=end.get("coverage", "unspecified"),
            coverage_note=end.get("coverageNote", ""),
        )

    async def _step(self, step: Step) -> Any:
        ctx, session = self.ctx, self.ctx.session
        match step["do"]:
            case "emit":
                for _ in range(step.get("repeat", 1)):
                    ctx.emit(step["event"])
            case "usage":
                ctx.report_usage(
                    model=step.get("model"),
                    input_tokens=step.get("inputTokens"),
                    output_tokens=step.get("outputTokens"),
                    cache_read_tokens=step.get("cacheReadTokens"),
                    cache_write_tokens=step.get("cacheWriteTokens"),
                    cache_write_1h_tokens=step.get("cacheWrite1hTokens"),
                    requests=step.get("requests"),
                    cost_usd=step.get("costUSD"),
                )
            case "log":
                ctx.log(step["text"])
            case "mask":
                ctx.mask(step["text"])
            case "attach":
                ctx.attach(step["name"], step["text"])
            case "manifest":
                ctx.report_manifest(step["value"])
            case "big":
                ctx.emit(events.action_called("big", "big"), events.action_result("big", "x" * step["bytes"]))
            case "broken":
                ctx.emit(events.message("a\ud800b"))
            case "sleep":
                await asyncio.sleep(step["seconds"])
            case "throw" if step.get("retryable"):
                raise Retryable(step.get("message", ""), retry_after=step.get("retryAfterMs", 0) / 1000)
            case "throw":
                raise RuntimeError(step.get("message", ""))
            case "capture":
                session.capture(step["id"])
            case "commit":
                session.history.commit(step["items"])
            case "set":
                session.state[step["key"]] = step["value"]
            case "hold":
                session.hold(step["value"])
            case "then":
                session.hold(_Then(step["steps"]))
            case "keep":
                session.hold(ctx)
            case "kept":
                await _Script(self.input, session.take()).run(step["steps"])
            case "later":
                self._later(step["steps"], step.get("seconds", 0))
            case "take":
                return session.take()
            case "context" | "input" | "history" | "telemetry" | "session" | "counts":
                return self._look(step["do"])
            case _:
                return await self._sandbox_step(step)
        return ABSENT

    def _later(self, steps: list[Step], seconds: float) -> None:
        async def run() -> None:
            await asyncio.sleep(seconds)
            await _Script(self.input, self.ctx).run(steps)

        self.ctx.state.setdefault("tasks", []).append(asyncio.create_task(run()))

    def _look(self, what: str) -> Any:
        ctx, session = self.ctx, self.ctx.session
        match what:
            case "context":
                return {
                    "model": ctx.model,
                    "reasoningEffort": ctx.reasoning_effort,
                    "flags": ctx.flags,
                    "fixture": ctx.fixture,
                    "attemptId": ctx.attempt_id,
                    "experimentId": ctx.experiment_id,
                    "suite": ctx.suite,
                    "runId": ctx.run_id,
                    "evalId": ctx.eval_id,
                }
            case "input":
                files = [
                    {"name": f.name, "mimeType": f.mime_type, **_size_and_hash(f.data)}
                    for f in self.input.files
                ]
                responses = [
                    {"requestId": each.request_id, "optionId": each.option_id, "text": each.text}
                    for each in self.input.responses
                ]
                return {"text": self.input.text, "files": files, "responses": responses}
            case "history":
                statuses = [call.status for message in self.input.history for call in message.tool_calls]
                return {"messages": chat_messages(self.input.history), "statuses": statuses}
            case "telemetry":
                telemetry = ctx.telemetry
                return telemetry and {"endpoint": telemetry.endpoint, "headers": telemetry.headers}
            case "session":
                return {"id": session.id, "history": session.history.get(), "state": dict(session.state)}
        return {"open": len(_open), "cleanups": dict(_cleanups), "teardowns": dict(_teardowns)}

    async def _sandbox_step(self, step: Step) -> Any:
        ctx = self.ctx
        match step["do"]:
            case "sandbox":
                return {"id": ctx.sandbox.id, "workdir": ctx.sandbox.workdir, "home": ctx.sandbox.home}
            case "network":
                return ctx.sandbox.network
            case "gateway":
                gateway = await ctx.gateway(step["url"], step.get("key", ""), headers=step.get("headers"))
                return {"url": gateway.url, "token": gateway.token}
            case "run" | "shell":
                options = {name: step[name] for name in ("cwd", "env", "input") if name in step}
                if step["do"] == "run":
                    result = await ctx.sandbox.run(*step["argv"], **options)
                else:
                    result = await ctx.sandbox.shell(step["script"], **options)
                return {"exitCode": result.exit_code, "stdout": result.stdout, "stderr": result.stderr}
            case "write":
                text = step["text"] * step.get("repeat", 1)
                await ctx.sandbox.write(step["path"], text, executable=step.get("executable", False))
            case "read":
                data = await ctx.sandbox.read_bytes(step["path"])
                return {**_size_and_hash(data), "text": data.decode(errors="replace")[:1000]}
            case "spawn":
                ctx.state["process"] = await ctx.sandbox.spawn(
                    *step["argv"], outlive=step.get("outlive", False)
                )
            case "stdin":
                await self._process.write(step.get("text", ""))
                if step.get("close"):
                    await self._process.close_stdin()
            case "readline":
                return await self._process.readline()
            case "kill":
                await self._process.kill()
            case "wait":
                return await self._process.wait()
            case unknown:
                raise ValueError(f"unknown step {unknown!r}")
        return ABSENT

    @property
    def _process(self) -> Process:
        process: Process = self.ctx.state["process"]
        return process


class _Then(list[Step]):
    """Steps held for the turn that brings answers."""


def _size_and_hash(data: bytes) -> dict[str, Any]:
    return {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}


def _steps(input: TurnInput, ctx: AgentContext) -> Any:
    if input.responses:
        held = ctx.session.take()
        if isinstance(held, _Then):
            return held
        ctx.session.hold(held)
    try:
        return json.loads(input.text)
    except ValueError:
        return None


async def _send(input: TurnInput, ctx: AgentContext) -> Turn:
    steps = _steps(input, ctx)
    if not isinstance(steps, list):
        return Turn(events=[events.message(input.text)])
    return await _Script(input, ctx).run(steps)


async def _setup(ctx: AgentContext) -> Callable[[], object]:
    async def cleanup() -> None:
        _count(_cleanups, ctx)

    _open.add(ctx.attempt_id)
    await _Script(TurnInput(""), ctx).run(ctx.flags.get("setup", []))
    return cleanup


async def _teardown(ctx: AgentContext) -> None:
    try:
        await asyncio.gather(*ctx.state.get("tasks", []))
        await _Script(TurnInput(""), ctx).run(ctx.flags.get("teardown", []))
    finally:
        _open.discard(ctx.attempt_id)
        _count(_teardowns, ctx)


def _count(counter: Counter[str], ctx: AgentContext) -> None:
    if ctx.flags.get("count") is True:
        counter[ctx.attempt_id] += 1


def main() -> None:
    define = define_sandbox_agent if os.environ.get("SCRIPTED_KIND") == "sandbox" else define_agent
    receiver = os.environ.get("SCRIPTED_TRACING")
    tracing = Tracing(shared_receiver=receiver == "shared", span_rules=[SpanRule("native.*", "chat")])
    agent = define(
        name="scripted",
        version="1",
        send=_send,
        setup=_setup,
        teardown=_teardown,
        tracing=tracing if receiver else None,
        max_concurrency=int(os.environ.get("SCRIPTED_MAX_CONCURRENCY") or 0),
        accepts_history=os.environ.get("SCRIPTED_HISTORY") != "off",
    )
    serve(agent)


if __name__ == "__main__":
    main()
