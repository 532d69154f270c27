"""The sandbox client, against a runner that answers with real processes and files."""

import hashlib

import pytest

from sdk_python.tests.wire import Reply, adapter, do, pb, program, until


@pytest.fixture
async def boxed():
    async with adapter(SCRIPTED_KIND="sandbox") as running:
        yield running


async def test_commands_and_files(boxed, tmp_path):
    assert (await boxed.describe()).kind == pb.AGENT_KIND_SANDBOX
    lease = await boxed.open(sandbox=tmp_path)
    steps = [
        do("write", path="a/big", text="é", repeat=1_500_000),
        do("read", path="a/big"),
        do("write", path="a/go", text='#!/bin/sh\ncat; echo "$X" >&2; exit 3', executable=True),
        do("run", argv=["./go"], cwd="a", env={"X": "y"}, input="in"),
        do("shell", script="wc -c; printf '\\377'", input="x" * 3_000_000),
        do("write", path="empty", text=""),
        do("read", path="absent"),
        do("run", argv=["absent"]),
        do("read", path="a"),
    ]
    assert (await lease.send(steps)).data == [
        {
            "size": 3_000_000,
            "sha256": hashlib.sha256("é".encode() * 1_500_000).hexdigest(),
            "text": "é" * 1000,
        },
        {"exitCode": 3, "stdout": "in", "stderr": "y\n"},
        {"exitCode": 0, "stdout": "3000000\n\ufffd", "stderr": ""},
        {"error": "not_found"},
        {"error": "not_found"},
        {"error": "other"},
    ]
    assert (tmp_path / "empty").read_bytes() == b""
    assert max(len(call.stdin.data) for call in lease.sandbox.calls) == 1 << 20


async def test_a_process_outlives_its_turn(boxed, tmp_path):
    lease = await boxed.open(sandbox=tmp_path)
    first = [do("spawn", argv=["cat"], outlive=True), do("stdin", text="a\r\n\nb"), do("readline")]
    assert (await lease.send(first)).data == ["a"]
    second = [do("stdin", text="c", close=True), do("wait"), *[do("readline")] * 3]
    assert (await lease.send(second)).data == [0, "", "bc", None]
    assert (await lease.send([do("spawn", argv=["cat"]), do("kill"), do("wait")])).data == [137]
    assert [call.exec.turn for call in lease.sandbox.calls if call.HasField("exec")] == [0, 3]


async def test_cancelling_a_turn_kills_the_command_that_it_awaits(boxed, tmp_path):
    lease = await boxed.open(sandbox=tmp_path)
    call = lease.begin([do("run", argv=["sleep", "999"])])
    await until(lambda: lease.sandbox.processes)
    lease.cancel_turn(1)
    assert (await Reply.of(call)).end.status == pb.TURN_STATUS_CANCELLED
    assert await lease.sandbox.processes[1].wait() == -9


async def test_hooks_have_the_sandbox_even_after_setup_threw(boxed, tmp_path):
    setup = [do("write", path="up", text="1"), do("throw", message="no")]
    lease = boxed.begin({"setup": setup, "teardown": [do("write", path="down", text="1")]}, tmp_path)
    assert (await lease.answer).HasField("failure")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["down", "up"]


async def test_a_plain_def_uploads_runs_and_meets_the_limits(tmp_path):
    source = """
import niceeval_sdk._process
niceeval_sdk._process.MAX_UNREAD = 100_000

def attempt(work):
    try:
        return work()
    except (SandboxError, TimeoutError) as error:
        return str(error)

def send(input, ctx):
    box = ctx.sandbox.sync
    Path("kit/deep").mkdir(parents=True)
    Path("kit/deep/tool").write_text("#!/bin/sh\\necho one; echo two; echo bad >&2")
    Path("kit/deep/tool").chmod(0o755)
    box.upload("kit", "to")
    box.upload("kit/deep/tool")
    box.upload("kit/deep/tool", "renamed")
    box.write("tool", "!", append=True)
    process = box.spawn("to/deep/tool")
    return Turn(data=[
        list(process.lines()), process.wait(), process.stderr, box.read_text("tool")[-2:],
        box.shell("ls").stdout,
        attempt(lambda: box.run("sleep", "999", timeout=0.01)), attempt(lambda: box.run("yes")),
    ])

def teardown(ctx):
    Path("teardown").write_text(attempt(lambda: ctx.sandbox.sync.run("true")))
serve(define_sandbox_agent(name="a", send=send, teardown=teardown))
"""
    async with adapter(*program(source)) as running:
        lease = await running.open(sandbox=tmp_path)
        *found, late, endless = (await lease.send("")).data
        assert found == [["one", "two"], 0, "bad\n", "2!", "renamed\nto\ntool\n"]
        assert (late, "is unread" in endless) == ("sleep did not end within 0.01 s, and was killed", True)
        await until(lambda: sum(call.HasField("kill") for call in lease.sandbox.calls) == 2)
        await lease.hang_up()
        assert "the sandbox is gone" in (running.folder / "teardown").read_text()


async def test_tracing_is_described_and_configured_and_never_fails_an_attempt(tmp_path):
    source = """
async def configure(sandbox, ctx):
    await sandbox.write("config", ctx.state["word"] + ctx.telemetry.endpoint)
    raise OSError("read-only")

rule = SpanRule("llm.*", "chat", ["a"], {"gen_ai.request.model": "model"})
tracing = Tracing(env=lambda url: {"URL": url}, configure=configure, span_rules=[rule], shared_receiver=True)
send = lambda input, ctx: Turn(data=ctx.telemetry and ctx.telemetry.env)
setup = lambda ctx: ctx.state.update(word="to ")
serve(define_sandbox_agent(name="a", send=send, setup=setup, tracing=tracing))
"""
    async with adapter(*program(source)) as running:
        rule = pb.SpanRule(
            name="llm.*",
            operation="chat",
            has_attributes=["a"],
            copy_attributes={"gen_ai.request.model": "model"},
        )
        assert (await running.describe()).tracing == pb.Tracing(shared_receiver=True, span_rules=[rule])
        assert (await (await running.open(sandbox=tmp_path)).send("")).data is None
        assert not (tmp_path / "config").exists()
        lease = await running.open(sandbox=tmp_path, otlp_endpoint="http://t")
        assert (tmp_path / "config").read_text() == "to http://t"
        assert any("read-only" in message.log for message in lease.received)
        env = (await lease.send("", trace_headers={"traceparent": "00-1"})).data
        assert (
            env.items()
            >= {
                "URL": "http://t",
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://t",
                "TRACEPARENT": "00-1",
            }.items()
        )
