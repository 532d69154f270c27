"""Who may call, and where an adapter agrees to listen. Every socket here is on loopback."""

import asyncio
import socket

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from niceeval.protocol.v1.agent_pb2_grpc import AgentServiceStub
from niceeval_sdk._listener import CannotListen, Listener
from sdk_python.tests.wire import AUTH, OPTIONS, TOKEN, adapter, pb, program, status_of, until


@pytest.fixture
def ca():
    return trustme.CA()


@pytest.fixture
def tls(ca, tmp_path):
    issued = ca.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert")
    issued.private_key_pem.write_to_path(tmp_path / "key")
    ca.cert_pem.write_to_path(tmp_path / "ca")
    return {"NICEEVAL_TLS_CERT": str(tmp_path / "cert"), "NICEEVAL_TLS_KEY": str(tmp_path / "key")}


@pytest.mark.parametrize("given", [None, "Bearer wrong", TOKEN, f"Bearer {TOKEN}x", "Bearer"])
async def test_every_call_needs_the_token(scripted, given):
    stub, metadata = scripted.stub, [("authorization", given)] if given else []
    calls = (
        stub.Describe(pb.DescribeRequest(), metadata=metadata),
        stub.Setup(metadata=metadata).read(),
        stub.Send(pb.SendRequest(), metadata=metadata).read(),
        stub.Teardown(pb.TeardownRequest(), metadata=metadata).read(),
    )
    assert [await status_of(call) for call in calls] == ["UNAUTHENTICATED"] * 4


async def test_health_needs_no_token(scripted):
    check = health_pb2_grpc.HealthStub(scripted.channel).Check
    for service in ("", "niceeval.protocol.v1.AgentService"):
        reply = await check(health_pb2.HealthCheckRequest(service=service))
        assert reply.status == reply.SERVING
    assert await status_of(check(health_pb2.HealthCheckRequest(service="other"))) == "NOT_FOUND"


async def test_the_agents_processes_do_not_inherit_the_token():
    source = 'serve(define_agent(name="a", send=lambda *_: Turn(data=os.environ.get("NICEEVAL_TOKEN"))))'
    async with adapter(*program(source)) as running:
        assert (await (await running.open()).send("")).data is None


@pytest.mark.parametrize("mutual", [False, True])
async def test_tls(ca, tls, tmp_path, mutual):
    async def describe(issuer):
        issued = issuer and issuer.issue_cert("runner")
        identity = (issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()) if issued else ()
        credentials = grpc.ssl_channel_credentials(ca.cert_pem.bytes(), *identity)
        async with grpc.aio.secure_channel(address, credentials, OPTIONS) as channel:
            return await status_of(AgentServiceStub(channel).Describe(pb.DescribeRequest(), metadata=AUTH))

    if mutual:
        tls["NICEEVAL_TLS_CLIENT_CA"] = str(tmp_path / "ca")
    async with adapter(ready=False, NICEEVAL_LISTEN="127.0.0.1:0", **tls) as running:
        await until(lambda: running.output.endswith("\n"))
        address = running.output.split()[-1]
        stranger = "UNAVAILABLE" if mutual else "OK"
        assert [await describe(issuer) for issuer in (None, trustme.CA(), ca)] == [stranger, stranger, "OK"]
        async with grpc.aio.insecure_channel(address, OPTIONS) as clear:
            assert await status_of(AgentServiceStub(clear).Describe(pb.DescribeRequest())) == "UNAVAILABLE"


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"])
def test_beyond_loopback_needs_tls_and_a_way_to_know_callers(host, tls, tmp_path, monkeypatch):
    # Only the decision is under test, so what it allows is bound to loopback instead.
    create = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: create(("127.0.0.1", 0)))

    def listens(env):
        try:
            with Listener({"NICEEVAL_LISTEN": f"{host}:0", **env}).bind():
                return True
        except CannotListen as refusal:
            assert "refusing to listen" in str(refusal)
            return False

    token, clients = {"NICEEVAL_TOKEN": "t"}, {"NICEEVAL_TLS_CLIENT_CA": str(tmp_path / "ca")}
    assert not any(map(listens, [{}, token, tls, tls | {"NICEEVAL_TOKEN": " "}, {"NICEEVAL_INSECURE": "0"}]))
    assert all(map(listens, [tls | token, tls | clients, {"NICEEVAL_INSECURE": "1"}]))


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"NICEEVAL_LISTEN": "7400"}, "must be HOST:PORT or unix:PATH"),
        ({"NICEEVAL_LISTEN": "unix:absent/s"}, "cannot listen on unix:absent/s"),
        ({"NICEEVAL_TLS_CERT": "cert"}, "TLS needs both"),
        ({"NICEEVAL_TLS_CERT": "cert", "NICEEVAL_TLS_KEY": "key"}, "cannot load NICEEVAL_TLS_CERT"),
    ],
)
async def test_a_bad_setting_is_one_line(env, cause):
    async with adapter(ready=False, **env) as running:
        assert await running.process.wait() == 1
        [line] = running.output.splitlines()
        assert cause in line


async def test_a_socket_is_taken_over_only_from_the_dead(scripted):
    async with adapter(ready=False, NICEEVAL_LISTEN=scripted.address) as rival:
        assert await asyncio.wait_for(rival.process.wait(), 120) == 1
    await scripted.describe()
    scripted.process.kill()
    await scripted.process.wait()
    async with adapter(NICEEVAL_LISTEN=scripted.address) as heir:
        assert (await heir.describe()).name == "scripted"


def test_tcp_connections_send_small_replies_at_once():
    with (
        Listener({"NICEEVAL_LISTEN": "127.0.0.1:0"}).bind() as bound,
        socket.create_connection(bound.getsockname()),
        bound.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
