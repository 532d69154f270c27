"""Run by test_sandboxed_runs.py, which says how each must end."""

import json

from steps import do, script

from niceeval import define_eval


async def bad_setup(sandbox):
    await sandbox.upload("absent")


@define_eval(setup=bad_setup)
async def setup_fails(t):
    await t.send("hi")


@define_eval
async def reads_through_a_link(t):
    await t.send(script(do("shell", script="ln -s /etc/passwd link")))
    t.log(await t.sandbox.read_text("link"))


@define_eval
async def downloads(t):
    await t.send(script(do("write", path="out/a", text="a")))
    await t.sandbox.download("out", "../copy")


@define_eval
async def forgets_await(t):
    await t.send("hi")
    t.sandbox.run("false")


@define_eval
async def exports_a_span(t):
    [telemetry] = (await t.send(script(do("telemetry")))).data
    now = {"startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    span = {"traceId": telemetry["headers"]["traceparent"].split("-")[1], "spanId": "ab" * 8, **now}
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span | {"name": "native.call"}]}]}]})
    post = ["busybox", "wget", "-qO-", "--header", "Content-Type: application/json", "--post-data", body]
    await t.send(script(do("run", argv=[*post, telemetry["endpoint"]])))
