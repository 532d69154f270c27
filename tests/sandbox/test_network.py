"""A limited network: its list of hosts, and the proxy that keeps to it. Every server here is on loopback."""

import asyncio
import base64
import json
import os
import random
import socket
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from niceeval.model.connections import MAX_REFUSED, Refusals
from niceeval.sandbox import SandboxError, bubblewrap, docker, open_workspace
from niceeval.sandbox.network import HostRule
from niceeval.sandbox.process import Command
from niceeval.sandbox.providers.tunnel import Tunnel
from tests.support.system import need

# Prints the body of each URL, or else its status. `tunnel:` asks for CONNECT, as https does.
FETCH = """
import base64, http.client, os, sys, urllib.parse, urllib.request
for url in sys.argv[1:]:
    try:
        if url.startswith("tunnel:"):
            proxy = urllib.parse.urlsplit(os.environ["https_proxy"])
            connection = http.client.HTTPConnection(proxy.hostname, proxy.port)
            connection.set_tunnel(url[7:])
            connection.request("GET", "/")
            print(connection.getresponse().read().decode())
        else:
            print(urllib.request.urlopen(url, iter([b"a", b"b"]) if "post" in url else None).read().decode())
    except OSError as error:
        print(*[word.strip(":") for word in str(error).split() if word.strip(":").isdigit()] or ["no way"])
"""


@pytest.fixture(autouse=True)
def no_host_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@asynccontextmanager
async def site():
    """A web server at an address that the sandbox's NO_PROXY does not name."""

    async def echo(request):
        assert "proxy-authorization" not in request.headers
        return web.Response(text=f"{request.method} {request.path} {await request.text()}".strip())

    runner = web.ServerRunner(web.Server(echo))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.2", 0).start()
    try:
        yield f"127.0.0.2:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def as_agent(ws, *urls, env=None):
    output = bytearray()

    async def keep(data):
        output.extend(data)

    await ws.processes.run(Command(["python3", "-c", FETCH, *urls], env=env or {}), keep, keep)
    return output.decode().splitlines()


def refused(ws):
    return [(f"{each.host}:{each.port}", each.count, each.by) for each in ws.refusals.listed()]


@pytest.mark.parametrize("provider", [bubblewrap, docker])
@pytest.mark.parametrize("value", ["off", "None", "pypi.org", "", 1, 0, None, {"a": 1}])
def test_a_value_that_means_nothing_is_refused(provider, value):
    with pytest.raises(SandboxError, match="is not a network"):
        provider(network=value)


@pytest.mark.parametrize(
    "entry",
    ["https://pypi.org", "pypi.org/simple", "a.*.org", "*pypi.org", "a:0", "a:70000", "0x7f.1", "", 5],
)
def test_an_entry_that_is_no_host_is_refused(entry):
    with pytest.raises(SandboxError, match="is not a host"):
        bubblewrap(network=[entry])


def test_words_and_lists_that_mean_the_same_are_the_same():
    assert bubblewrap(network="none") == bubblewrap(network=False) != bubblewrap(network="model")
    assert docker(network="model") == docker(network=[])
    assert docker(network=["B.org.", "a.org"]) == docker(network=("a.org", "b.org"))
    with pytest.raises(SandboxError, match="network=True has no limit"):
        docker(eval_network=["a.org"])


@pytest.mark.parametrize(
    ("entry", "covered", "not_covered"),
    [
        ("a.test", "a.test:443 a.test:80", "a.test:22 b.a.test:443 ba.test:443 a.test.b:443"),
        ("*.a.test", "b.a.test:443 c.b.a.test:80", "a.test:443 ba.test:443 .a.test:443 b.a.test:8443"),
        ("a.test:8080", "a.test:8080", "a.test:443"),
        ("192.0.2.0/24", "192.0.2.7:443", "192.0.3.7:443 3221225991:443 a.test:443 192.0.2.7:22"),
        ("[2001:db8::1]:81", "2001:db8:0::1:81", "2001:db8::2:81 192.0.2.7:81"),
        ("*", "a.test:22 192.0.2.7:1", ""),
        ("*:443", "a.test:443", "a.test:80"),
    ],
)
def test_what_an_entry_covers(entry, covered, not_covered):
    rule, targets = HostRule.parse(entry), (covered + " " + not_covered).split()
    found = [each for each in targets if rule.matches(each.rpartition(":")[0], int(each.rpartition(":")[2]))]
    assert found == covered.split()


async def test_the_agent_reaches_its_list_and_the_evals_commands_reach_more():
    need("bwrap")
    async with site() as listed, site() as graders, site() as other:
        provider = bubblewrap(network=[listed], eval_network=[graders])
        async with open_workspace(provider) as ws:
            urls = [f"http://{each}/a" for each in (listed, graders, other)]
            more = f"http://{listed}/post", f"tunnel:{listed}", f"tunnel:{other}"
            assert await as_agent(ws, *urls, *more) == [
                "GET /a",
                "403",
                "403",
                "POST /post ab",
                "GET /",
                "403",
            ]
            assert await as_agent(ws, urls[0], env={"no_proxy": "*"}) == ["no way"]
            assert (await ws.run("python3", "-c", FETCH, *urls)).stdout.split("\n")[:3] == [
                "GET /a",
                "GET /a",
                "403",
            ]
            old = (await ws.shell("printf %s $http_proxy")).stdout
            assert await as_agent(ws, urls[1], env={"http_proxy": old}) == ["403"]
            assert refused(ws) == [(graders, 2, "agent"), (other, 2, "agent"), (other, 1, "eval")]


async def test_a_wildcard_does_not_cover_the_runners_machine_under_any_name(monkeypatch):
    need("bwrap")
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: resolve("127.0.0.2", *rest))
    async with site() as own:
        port = own.partition(":")[2]
        async with open_workspace(bubblewrap(network=["*", f"named.test:{port}"])) as ws:
            urls = [f"http://{host}:{port}/" for host in ("127.0.0.2", "alias.test", "NAMED.test.")]
            assert await as_agent(ws, *urls) == ["403", "403", "GET /"]
            assert "runner's own machine" in ws.refusals.listed()[1].reason


async def test_it_goes_through_the_hosts_proxy_one_request_at_a_time(monkeypatch):
    need("bwrap")
    seen = []

    async def proxy(reader, writer):
        seen.append((await reader.readuntil(b"\r\n\r\n")).decode())
        if seen[-1].startswith("CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\nproxied")
        writer.write_eof()
        rest.put_nowait(await reader.read())
        writer.close()

    rest = asyncio.Queue()
    two = "GET http://a.x.test/ HTTP/1.1\r\nHost: no.test\r\n\r\nGET http://no.test/ HTTP/1.1\r\n\r\n"
    pipeline = f"""import os, socket
s = socket.create_connection(("127.0.0.1", os.environ["http_proxy"].rpartition(":")[2]))
s.sendall({two.encode()}); s.recv(99)"""
    async with await asyncio.start_server(proxy, "127.0.0.1") as server:
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://me:hunter2@127.0.0.1:{server.sockets[0].getsockname()[1]}")
        async with open_workspace(bubblewrap(network=["*.x.test"])) as ws:
            assert await as_agent(ws, "tunnel:a.x.test:443", "http://x.test/") == ["proxied", "403"]
            await ws.run("python3", "-c", pipeline, check=True)
            assert "hunter2" not in (await ws.run("env")).stdout
    assert [head.split("\r\n")[:2] for head in seen] == [
        ["CONNECT a.x.test:443 HTTP/1.1", "Host: a.x.test:443"],
        ["GET http://a.x.test/ HTTP/1.1", "Host: a.x.test"],
    ]
    assert all(base64.b64encode(b"me:hunter2").decode() in head for head in seen)
    assert [await rest.get(), await rest.get()] == [b"", b""]
    assert "no.test" not in json.dumps(seen)


def test_refusals_are_counted_but_not_listed_without_end():
    refusals = Refusals()
    for number in range(MAX_REFUSED + 50):
        refusals.add(f"h{number}.test", 443, "agent", "no")
    assert [each.count for each in refusals.listed()] == [1] * MAX_REFUSED + [50]


async def test_a_tunnel_keeps_its_connections_apart_and_a_stalled_one_holds_back_no_other():
    async def echo(reader, writer):
        while data := await reader.read(9999):
            writer.write(data)
            await writer.drain()
        writer.close()

    async def talk(data):
        reader, writer = await asyncio.open_connection(*entrance.sockets[0].getsockname())
        writer.write(data)
        writer.write_eof()
        answer = await reader.read()
        writer.close()
        return answer == data

    target, chance = await asyncio.start_server(echo, "127.0.0.1"), random.Random(1)
    near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    inside, outside = Tunnel(*near), Tunnel(*far, target.sockets[0].getsockname()[1])
    entrance = await asyncio.start_server(inside.accept, "127.0.0.1")
    running = asyncio.gather(inside.run(), outside.run())
    _, stalled = await asyncio.open_connection(*entrance.sockets[0].getsockname())
    stalled.write(bytes(40 << 20))
    assert all(await asyncio.gather(*(talk(chance.randbytes(size)) for size in (0, 1, 70_000, 3 << 20))))
    stalled.transport.abort()
    for each in (near[1], entrance, target):
        each.close()
    await running
