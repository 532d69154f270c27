"""What the model gateway costs: the delay before a streamed reply's first byte, and memory over a long one.

python -m benchmarks.gateway [--rounds N] [--megabytes N]

The model, the gateway and the client are three processes. The client is in a bubblewrap sandbox: with the
host's network for the direct figure, and with network="model" for the gateway's, so the relay is counted too.
"""

import argparse
import asyncio
import json
import multiprocessing
import socket
import statistics
import time
from pathlib import Path

from aiohttp import web

from niceeval.gateway.meter import Meter
from niceeval.gateway.routes import Format, Upstream
from niceeval.gateway.server import Pool, Server
from niceeval.sandbox import Workspace, bubblewrap, open_workspace

TEXT = b'data: {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "%s"}}\n\n' % (
    b"x" * 200
)
START = b'data: {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}\n\n'
END = b'data: {"type": "message_delta", "usage": {"output_tokens": 7}}\n\ndata: {"type": "message_stop"}\n\n'

# A request as a coding agent sends it some way into a task: 100 KB, in 200 messages.
CLIENT = """
import http.client, json, sys, time
address, key, rounds, megabytes = sys.argv[1:]
messages = [{"role": "user", "content": [{"type": "text", "text": "x" * 450}]}] * 200
body = json.dumps({"model": "m", "messages": messages, "megabytes": int(megabytes)}).encode()
connection = http.client.HTTPConnection(address)
for _ in range(int(rounds)):
    began = time.perf_counter()
    connection.request("POST", "/v1/messages", body, {"x-api-key": key})
    reply = connection.getresponse()
    size = len(reply.read(1))
    first = time.perf_counter()
    while piece := reply.read(1 << 20):
        size += len(piece)
    print(json.dumps([first - began, time.perf_counter() - began, size]))
"""


def serve_model(listener: socket.socket) -> None:
    async def answer(request: web.Request) -> web.StreamResponse:
        size = (await request.json())["megabytes"] * 10**6
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(START)
        for _ in range(0, size, len(TEXT) * 100):
            await response.write(TEXT * 100)
        await response.write(END)
        return response

    app = web.Application()
    app.router.add_post("/v1/messages", answer)
    web.run_app(app, sock=listener, print=None)


class Counter:
    """Stands in for an attempt, which has no limits."""

    output_tokens = 0

    async def admit(self) -> bool:
        return True

    def begin(self, format: Format, model: str | None) -> Meter:
        return Meter(format, model)

    def end(self, meter: Meter, *, billed: bool) -> None:
        self.output_tokens += meter.usage.output_tokens or 0

    def refused(self, upstream: Upstream, reason: str) -> None:
        raise RuntimeError(reason)


async def ask(
    sandbox: Workspace, address: str, key: str, rounds: int, megabytes: int = 0
) -> list[list[float]]:
    done = await sandbox.run("python3", "-c", CLIENT, address, key, str(rounds), str(megabytes), check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def peak_megabytes() -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1000


async def measure(model: str, rounds: int, megabytes: int) -> None:
    pool, counter = Pool(), Counter()
    server = Server(pool, counter, allow_web=False)
    token = await server.add(Upstream.of(f"http://{model}", "a-real-key", {}))
    async with (
        open_workspace(bubblewrap()) as direct,
        open_workspace(bubblewrap(network="model")) as limited,
        server.serve() as port,
        limited.forward(port) as gateway,
    ):
        medians = []
        for name, sandbox, address in (("direct", direct, model), ("gateway", limited, gateway)):
            began = time.process_time()
            firsts = sorted(first * 1000 for first, _, _ in await ask(sandbox, address, token, rounds))
            medians.append(statistics.median(firsts))
            p95 = firsts[len(firsts) * 95 // 100]
            print(f"first byte, {name}: median {medians[-1]:.2f} ms, p95 {p95:.2f} ms")
        busy = (time.process_time() - began) / rounds * 1000
        print(f"the gateway adds {medians[1] - medians[0]:.2f} ms, and uses {busy:.2f} ms of CPU a request")
        print(f"peak memory before: {peak_megabytes():.1f} MB")
        for size in (megabytes // 10, megabytes):
            [[_, seconds, received]] = await ask(limited, gateway, token, 1, size)
            print(f"after a reply of {received / 1e6:.0f} MB, in {seconds:.1f} s: {peak_megabytes():.1f} MB")
    await pool.close()
    assert counter.output_tokens == 7 * (rounds + 2), "a reply was not counted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--megabytes", type=int, default=100)
    options = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        model = multiprocessing.Process(target=serve_model, args=(listener,), daemon=True)
        model.start()
        asyncio.run(measure(f"127.0.0.1:{listener.getsockname()[1]}", options.rounds, options.megabytes))


if __name__ == "__main__":
    main()
