"""What the providers share on the runner's own machine: pipes, paths and cleanup."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from shlex import quote

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import Shell
from niceeval.sandbox.waiting import finish

SHARED_INSIDE = "/opt/niceeval"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def callers_folder() -> Path:
    """The folder of the file that called our caller, where its relative paths start."""
    file = sys._getframe(2).f_globals.get("__file__")
    return Path(file).absolute().parent if file else Path.cwd()


async def shell_over(stdin: int, stdout: int, stderr: int) -> Shell:
    """Takes over our ends of three pipes."""
    loop = asyncio.get_running_loop()

    async def reading(end: int) -> tuple[asyncio.ReadTransport, asyncio.StreamReader]:
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await loop.connect_read_pipe(lambda: protocol, os.fdopen(end, "rb", 0))
        return transport, reader

    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
    writing, _ = await loop.connect_write_pipe(lambda: protocol, os.fdopen(stdin, "wb", 0))
    (out_pipe, out), (err_pipe, err) = await reading(stdout), await reading(stderr)

    def close() -> None:
        if writing.get_write_buffer_size():
            writing.abort()
        for pipe in (writing, out_pipe, err_pipe):
            pipe.close()

    return Shell(asyncio.StreamWriter(writing, protocol, None, loop), out, err, close)


def spawn(argv: list[str], env: dict[str, str]) -> tuple[subprocess.Popen[bytes], tuple[int, int, int]]:
    """Starts a process out of reach of Ctrl-C, and gives our ends of its three pipes."""
    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
    ours = (to_stdin, from_stdout, from_stderr)
    try:
        with _signals_not_ignored():
            child = subprocess.Popen(
                argv, stdin=stdin, stdout=stdout, stderr=stderr, env=env, cwd="/", start_new_session=True
            )
    except OSError as error:
        close_all(*ours)
        raise SandboxError(f"cannot start {argv[0]}: {error.strerror}.") from None
    finally:
        close_all(stdin, stdout, stderr)
    return child, ours


@contextmanager
def _signals_not_ignored() -> Iterator[None]:
    """Keeps a child from inheriting the ignored signals of a runner started with `&` or `nohup`.

    It sets a handler meanwhile, which a child does not inherit.
    """
    numbers = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
    allowed = threading.current_thread() is threading.main_thread()
    ignored = [number for number in numbers if allowed and signal.getsignal(number) is signal.SIG_IGN]
    for number in ignored:
        signal.signal(number, lambda *_: None)
    try:
        yield
    finally:
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)


def close_all(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


class Janitor:
    """A process that runs a script when our pipe to it closes, which even `kill -9` brings about."""

    def __init__(self, script: str) -> None:
        self._child = subprocess.Popen(
            ["/bin/sh", "-c", f"trap '' HUP INT TERM; read -r dismissed\n{script}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        assert self._child.stdin
        self._pipe = self._child.stdin
        self._word = b""

    def dismiss(self) -> None:
        """Tells the script that no cleanup is wanted, by setting `$dismissed`."""
        self._word = b"yes\n"

    async def close(self) -> None:
        with self._pipe:
            if self._child.poll() is None:
                self._pipe.write(self._word)
        await finish(asyncio.to_thread(self._child.wait), "cleaning up a sandbox")


@asynccontextmanager
async def private_folder(name: str, first: str = "") -> AsyncIterator[tuple[Path, Janitor]]:
    """A temporary folder with `work`, `home` and `tmp` in it. `first` runs before it is removed."""
    root = Path(tempfile.gettempdir()).resolve() / name
    folder = quote(str(root))
    # Go's module cache, for one, is read-only; and a dying process may still write.
    janitor = Janitor(f"""{first}
        [ "$dismissed" ] || for try in 1 2 3 4 5; do
          rm -rf {folder} && break; chmod -R u+rwX {folder}; sleep 0.2
        done""")
    try:
        try:
            root.mkdir(mode=0o700)
            for part in ("work", "home", "tmp"):
                (root / part).mkdir()
        except OSError as error:
            raise SandboxError(
                f"cannot make {root} ({error.strerror}). Set TMPDIR to another folder."
            ) from None
        yield root, janitor
    finally:
        await janitor.close()
