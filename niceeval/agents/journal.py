"""Follows the files in which an agent records a conversation."""

from collections.abc import AsyncIterator

from niceeval_sdk import Sandbox


class Journal:
    """A reader of the new lines in an agent's session files.

    `listing` is a script that prints the paths for the session `$0`, with the session's own file first.
    """

    def __init__(self, sandbox: Sandbox, listing: str) -> None:
        self._sandbox = sandbox
        self._script = f'{{ {listing}; }} 2>/dev/null | while read -r file; do wc -c "$file"; done'
        self._read: dict[str, int] = {}

    async def new_lines(self, session_id: str) -> AsyncIterator[tuple[str, str]]:
        """Yields the whole lines added since the last call, each with its file's path."""
        listed = (await self._output("sh", "-c", self._script, session_id)).decode(errors="replace")
        # Subagents come first, so that their work is known when the call that waited for it ends.
        for entry in reversed(listed.splitlines()):
            size, _, path = entry.strip().partition(" ")
            start = self._read.get(path, 0)
            if not size.isdigit() or int(size) <= start:
                continue
            data = (await self._output("tail", "-c", f"+{start + 1}", path))[: int(size) - start]
            for line in data.split(b"\n")[:-1]:
                self._read[path] = start = start + len(line) + 1
                yield line.decode(errors="replace"), path

    async def _output(self, *argv: str) -> bytes:
        # Not tied to the turn: what a cancelled one has done is still wanted.
        process = await self._sandbox.spawn(*argv, stdin=False, outlive=True)
        pieces = []
        while piece := await process.read():
            pieces.append(piece)
        return b"".join(pieces)
