"""Runs the command line on a pseudo-terminal, as a person would."""

import fcntl
import os
import pty
import re
import select
import termios
import time
from contextlib import contextmanager

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")


class Terminal:
    def __init__(self, keys, process):
        self.process, self.raw = process, b""
        self._keys, self._seen = keys, 0

    def type(self, text):
        os.write(self._keys, text.encode())

    def read_until(self, text, seconds=120):
        """What was printed since the last call, up to and with `text`, less colours and cursor moves."""
        deadline = time.monotonic() + seconds
        while (end := (shown := self.shown).find(text, self._seen)) < 0:
            ended = self.process.poll() is not None
            if select.select([self._keys], [], [], 0.2)[0]:
                self.raw += os.read(self._keys, 65536)
            else:
                assert not ended and time.monotonic() < deadline, f"no {text!r} in:\n{shown[self._seen :]}"
        start, self._seen = self._seen, end + len(text)
        return shown[start : self._seen]

    def exit_code(self):
        while self.process.poll() is None:
            if select.select([self._keys], [], [], 0.05)[0]:
                self.raw += os.read(self._keys, 65536)
        return self.process.returncode

    @property
    def shown(self):
        return _ESCAPE.sub("", self.raw.decode(errors="ignore"))


@contextmanager
def on_terminal(suite, *arguments, env=None):
    """The command has the terminal as its own, so a typed Ctrl-C interrupts it."""
    keys, tty = pty.openpty()
    process = suite.start(
        *arguments,
        env={"TERM": "xterm", "GITHUB_ACTIONS": ""} | (env or {}),
        stdin=tty,
        stdout=tty,
        stderr=tty,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        yield Terminal(keys, process)
    finally:
        process.kill()
        process.wait()
        os.close(keys)
        os.close(tty)
