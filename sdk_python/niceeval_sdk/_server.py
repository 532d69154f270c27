"""`serve`: the author's code keeps the calling thread and its loop, and the transport gets its own."""

import asyncio
import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator

from ._agent import Agent
from ._health import Health
from ._launched import watch_stdin
from ._listener import CannotListen, Listener
from ._service import Service
from ._transport import Server

STOP_LIMIT = 30.0  # for teardowns, once told to stop
EXIT_LIMIT = 5.0  # for the author's leftover threads and tasks, once the runner is gone


def serve(agent: Agent) -> None:
    """Serves `agent` over gRPC until a signal, or the runner that launched it, says to stop.

    It listens at `NICEEVAL_LISTEN`, by default `127.0.0.1:7400`. SIGTERM lets open attempts finish. SIGINT or
    a second SIGTERM tears them down at once.

    Raises:
        TypeError: `agent` is not from `define_agent` or `define_sandbox_agent`.
        SystemExit: The address, token or TLS settings cannot be used.
    """
    asyncio.run(serve_async(agent))


async def serve_async(agent: Agent) -> None:
    """Serves `agent` like `serve`, but in the running event loop, which its async functions share."""
    if not isinstance(agent, Agent):
        raise TypeError(f"serve takes what define_agent returns, not {agent!r:.80}")
    try:
        listener = Listener(os.environ)
        with listener.bind() as bound:
            await _serve(agent, listener, bound)
    except CannotListen as error:
        raise SystemExit(f"{agent.name}: {error}") from None


async def _serve(agent: Agent, listener: Listener, bound: socket.socket) -> None:
    for name in ("NICEEVAL_LISTEN", "NICEEVAL_TOKEN", "NICEEVAL_LAUNCHED"):
        os.environ.pop(name, None)  # they are not for the agent's own processes
    service = Service(agent, listener.token, asyncio.get_running_loop())
    transport = asyncio.new_event_loop()
    threading.Thread(target=transport.run_forever, name="niceeval-transport", daemon=True).start()

    def stop() -> None:
        service.stop()
        transport.call_later(STOP_LIMIT, _exit_now, service)

    def on_signal(number: int) -> None:
        gently = number == signal.SIGTERM and not service.draining.is_set()
        transport.call_soon_threadsafe(service.drain if gently else stop)

    if listener.launched:
        watch_stdin(lambda: transport.call_soon_threadsafe(stop))
    with _signals(on_signal):
        if not listener.launched:
            print(f"{agent.name} is listening on {listener.address}", file=sys.stderr, flush=True)
        served = asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(_run(service, listener, bound), transport)
        )
        try:
            # Signal handlers wait for this thread to wake, and a signal does not always wake it.
            while not served.done():
                await asyncio.wait([served], timeout=0.2)
            served.result()
        except asyncio.CancelledError:
            transport.call_soon_threadsafe(service.stop)
            await served
            raise
    if listener.launched:
        transport.call_soon_threadsafe(transport.call_later, EXIT_LIMIT, os._exit, 0)


async def _run(service: Service, listener: Listener, bound: socket.socket) -> None:
    server = Server([service, Health(service.draining)])
    await server.start(sock=bound, ssl=listener.tls, backlog=1024)
    await service.drained.wait()
    if not listener.launched:
        await asyncio.sleep(0.1)  # lets the last replies leave the socket
    server.close()


def _exit_now(service: Service) -> None:
    if not service.drained.is_set():
        with contextlib.suppress(OSError):
            print(f"teardown did not end within {STOP_LIMIT:.0f} s; exiting", file=sys.stderr, flush=True)
        os._exit(1)


@contextlib.contextmanager
def _signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Installs signal handlers. Unlike the loop's, they run even while the adapter's code blocks the loop."""
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: handle(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
