"""What the gateway passes on, and what it keeps back."""

import asyncio
import gzip
import json
import ssl
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest
import trustme
from aiohttp import web
from yarl import URL

from niceeval.gateway.bodies import Forbidden, remove_web
from niceeval.gateway.meter import Meter
from niceeval.gateway.routes import Upstream
from niceeval.gateway.server import Pool, Server
from tests.support.system import free_port

KEY = "sk-real/0123456789"
ANSWER = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 4}}


class Watcher:
    def __init__(self):
        self.billed, self.refusals, self.ended = [], [], asyncio.Event()

    async def admit(self):
        return True

    def begin(self, format, model):
        return Meter(format, model)

    def end(self, meter, *, billed):
        self.billed += [meter] * billed
        self.ended.set()

    def refused(self, upstream, reason):
        self.refusals.append(reason)


@asynccontextmanager
async def listening(answer=None, tls=None):
    """A server that keeps its requests."""
    requests = []

    async def handle(request):
        requests.append((request.raw_path, request.headers, await request.read()))
        return await answer(request) if answer else web.json_response(ANSWER)

    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield runner.addresses[0][1], requests
    finally:
        await runner.cleanup()


@asynccontextmanager
async def gateway(answer=None, url="http://127.0.0.1:{port}/api/v1", tls=None, headers=None):
    async with AsyncExitStack() as stack:
        port, requests = await stack.enter_async_context(listening(answer, tls))
        pool, watcher = Pool(), Watcher()
        stack.push_async_callback(pool.close)
        client = await stack.enter_async_context(aiohttp.ClientSession())
        server = Server(pool, watcher, allow_web=False)
        serving = await stack.enter_async_context(AsyncExitStack())
        address = f"http://127.0.0.1:{await serving.enter_async_context(server.serve())}"
        token = await server.add(Upstream.of(url.format(port=port), KEY, headers or {}))

        async def ask(path="/api/v1/chat/completions", method="POST", data=b'{"model": "m"}', **given):
            given.setdefault("headers", {"Authorization": f"Bearer {token}"})
            target = URL(address + path, encoded=True)
            return await client.request(method, target, data=data, allow_redirects=False, **given)

        yield SimpleNamespace(ask=ask, token=token, requests=requests, watcher=watcher, stop=serving.aclose)


async def test_the_key_goes_where_the_token_came_and_nothing_else_goes():
    async with gateway(headers={"X-Team": "ours"}) as g:
        steering = {
            "x-portkey-custom-host": "elsewhere",
            "Cookie": "a=b",
            "X-Team": "theirs",
            "Host": "other",
        }
        for name in ("x-api-key", "x-goog-api-key", "api-key"):
            await g.ask(
                headers={name: g.token, "anthropic-beta": "b", "Authorization": "Bearer x"} | steering
            )
            _, headers, body = g.requests[-1]
            assert (headers[name], headers["anthropic-beta"], headers["x-team"]) == (KEY, "b", "ours")
            assert not {"authorization", "cookie", "x-portkey-custom-host"} & set(map(str.lower, headers))
            assert (headers["host"].startswith("127."), body) == (True, b'{"model": "m"}')
        assert await (await g.ask()).json() == ANSWER
        assert g.requests[-1][1]["authorization"] == f"Bearer {KEY}"
        await g.ask(f"/api/v1/models/m:generateContent?alt=sse&key={g.token}&fields=candidates", headers={})
        assert g.requests[-1][0] == "/api/v1/models/m:generateContent?alt=sse"
        assert g.requests[-1][1]["x-goog-api-key"] == KEY
        assert g.token not in repr(g.requests)


async def test_only_the_models_routes_pass():
    wrong = [
        "/api/v1/files",
        "/v1/chat/completions",
        "/api/v1/chat/completions/../../keys",
        "/api/v1/../../api/v1/chat/completions",
        "/api/v1/models/..",
        "/api/v1/models/a%2F..%2F..%2Fkeys",
        "/api/v1/models/%2e%2e:generateContent",
        "/api/v1/responses/resp_1",
        "/api/v1/messages/batches",
        "/api/v1/chat/completions;x",
        "/api/v1x/chat/completions",
    ]
    async with gateway() as g:
        assert {(await g.ask(path, how)).status for path in wrong for how in ("GET", "POST")} == {404}
        assert (await g.ask("/api/v1/models/m", "DELETE")).status == 404
        assert (await g.ask(method="GET")).status == 404
        assert (await g.ask(headers={"Authorization": f"Bearer {KEY}"})).status == 401
        for body in (
            b"[]",
            b"\xff",
            b'{"tools": [{"type": "web_search"}], "tools": []}',
            b'{"api_base": "x"}',
        ):
            assert (await g.ask(data=body)).status == 400
        assert not g.requests
        assert "GET /api/v1/files is not one of the model's routes" in g.watcher.refusals
        assert (await g.ask("/api/v1/models", "GET")).status == 200
        assert (await g.ask("/api/v1/messages/count_tokens")).status == 200
        assert not g.watcher.billed


async def test_a_token_ends_with_its_attempt_and_opens_no_other():
    async with gateway() as first, gateway() as second:
        assert (await second.ask(headers={"x-api-key": first.token})).status == 401
        await (await first.ask()).read()
        await first.stop()
        with pytest.raises(aiohttp.ClientConnectionError):
            await first.ask()
        assert (len(first.requests), len(second.requests)) == (1, 0)


async def test_a_redirect_is_neither_followed_nor_passed_on():
    async with listening() as (port, elsewhere):

        async def redirect(request):
            return web.Response(status=307, headers={"Location": f"http://127.0.0.1:{port}/new?key={KEY}"})

        async with gateway(redirect) as g:
            reply = await g.ask()
            assert (reply.status, "location" in reply.headers, elsewhere) == (400, False, [])
            assert f"redirects to http://127.0.0.1:{port}/new. Use" in await reply.text()


async def test_an_error_is_passed_on_without_the_key_and_is_not_billed():
    async def refuse(request):
        said = request.headers["authorization"]
        text = json.dumps({"error": f"bad key: {said}"}).replace("/", "\\/")
        return web.Response(status=429, text=text, headers={"Retry-After": "7", "X-Seen": said})

    async with gateway(refuse) as g:
        reply = await g.ask()
        assert (reply.status, reply.headers["retry-after"], reply.headers["x-seen"]) == (
            429,
            "7",
            "Bearer [masked]",
        )
        assert (await reply.json(content_type=None), g.watcher.billed) == (
            {"error": "bad key: Bearer [masked]"},
            [],
        )
    async with gateway(url=f"http://127.0.0.1:{free_port()}/api/v1") as g:
        reply = await g.ask()
        assert (reply.status, "cannot reach" in await reply.text(), g.watcher.billed) == (502, True, [])


@pytest.mark.parametrize("cutter", ["provider", "agent", "attempt"])
async def test_a_stream_passes_as_it_comes_and_a_cut_reaches_the_other_side(cutter):
    first = (
        b'data: {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}\n\n'
    )
    go, gone = asyncio.Event(), asyncio.Event()

    async def stream(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(first)
        try:
            await go.wait()
            request.transport.close()
        finally:
            gone.set()
        return response

    async with gateway(stream) as g:
        reply = await g.ask("/api/v1/messages")
        assert await reply.content.readexactly(len(first)) == first
        if cutter == "agent":
            reply.close()
        else:
            go.set() if cutter == "provider" else await g.stop()
            with pytest.raises(aiohttp.ClientPayloadError):
                await reply.read()
        await gone.wait()
        await g.watcher.ended.wait()
        assert [(each.usage.input_tokens, each.usage.output_tokens) for each in g.watcher.billed] == [
            (9, None)
        ]


async def test_a_reply_that_is_compressed_anyway_arrives_and_counts_as_unknown():
    async def compressed(request):
        return web.Response(
            body=gzip.compress(json.dumps(ANSWER).encode()), headers={"Content-Encoding": "gzip"}
        )

    async with gateway(compressed) as g:
        assert await (await g.ask()).json(content_type=None) == ANSWER
        assert g.requests[0][1]["accept-encoding"] == "identity"
        assert [(each.usage.total_tokens, each.unreadable) for each in g.watcher.billed] == [(None, True)]


async def test_it_goes_through_the_hosts_proxy(monkeypatch):
    async with listening() as (port, proxied), gateway(url="http://model.test/api/v1") as g:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:p%40ss@127.0.0.1:{port}")
        assert await (await g.ask()).json() == ANSWER
        [(path, headers, _)] = proxied
        assert path == "http://model.test/api/v1/chat/completions"
        assert aiohttp.BasicAuth.decode(headers["proxy-authorization"]).password == "p@ss"


async def test_it_checks_certificates_and_trusts_the_hosts_authority(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "cert")
    async with gateway(url="https://127.0.0.1:{port}/api/v1", tls=tls) as g:
        assert "set SSL_CERT_FILE" in await (await g.ask()).text()
        assert not g.requests + g.watcher.billed
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "cert"))
    async with gateway(url="https://127.0.0.1:{port}/api/v1", tls=tls) as g:
        assert await (await g.ask()).json() == ANSWER


async def test_a_web_tool_is_taken_out_and_noted():
    own = {"type": "function", "name": "web_search"}
    async with gateway() as g:
        await g.ask("/api/v1/responses", data=json.dumps({"tools": [{"type": "web_search"}, own]}))
        assert json.loads(g.requests[0][2]) == {"tools": [own]}
        assert g.watcher.refusals == ["the server-side tool web_search was taken out of a request"]


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ({"tools": [{"type": "web_fetch_20250910", "name": "f"}], "tool_choice": {"type": "any"}}, {}),
        (
            {"mcp_servers": [{}], "tools": [{"type": "mcp_toolset"}, {"name": "a"}]},
            {"tools": [{"name": "a"}]},
        ),
        ({"web_search_options": {}, "Plugins": [{"id": "web"}]}, {}),
        ({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}, {"type": "mcp"}]}, {}),
        ({"input": [{"tools": [{"type": "web_search_preview"}]}]}, {"input": [{"tools": []}]}),
        (
            {"tools": {"googleSearch": {}, "functionDeclarations": []}},
            {"tools": [{"functionDeclarations": []}]},
        ),
        ({"tools": [{"url_context": {}}]}, {}),
    ],
)
def test_each_formats_web_tools_are_removed(body, left):
    assert remove_web(body)
    assert body == left


LINK = "https://example.test/answer"


@pytest.mark.parametrize(
    "body",
    [
        {"model": "openai/gpt-5.5:online"},
        {"model": "gpt-5-search-api"},
        {"messages": [{"content": [{"type": "document", "source": {"type": "url", "url": LINK}}]}]},
        {"messages": [{"content": [{"type": "image_url", "image_url": {"url": LINK}}]}]},
        {"input": [{"content": [{"type": "input_file", "file_url": LINK}]}]},
        {"contents": [{"parts": [{"file_data": {"file_uri": LINK}}]}]},
    ],
)
def test_the_provider_fetches_nothing_for_the_agent(body):
    with pytest.raises(Forbidden):
        remove_web(body)


def test_the_agents_own_tools_and_data_are_left_alone():
    data = {"url": LINK, "tools": [{"type": "web_search"}]}
    body = {
        "model": "deep-researcher-7b",
        "tools": [{"type": "tool_search"}, {"type": "tool_search_tool_regex_20251119"}, {"name": "WebFetch"}],
        "messages": [{"content": [{"type": "tool_use", "input": data}, {"type": "text", "text": LINK}]}],
        "contents": [{"parts": [{"functionCall": {"args": data}}, {"functionResponse": {"response": data}}]}],
        "input": [{"content": [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]}],
    }
    before = json.dumps(body)
    assert (remove_web(body), json.dumps(body)) == ([], before)


@pytest.mark.parametrize(
    ("url", "key"),
    [("ftp://a", ""), ("a.test/v1", ""), ("http://me:secret@a/", ""), ("http://a", "secret\nX: y")],
)
def test_a_bad_upstream_is_refused_without_its_secret(url, key):
    with pytest.raises(ValueError, match="a gateway") as refusal:
        Upstream.of(url, key, {})
    assert "secret" not in str(refusal.value)
