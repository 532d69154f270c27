"""What changed during turns. The record is on the runner's side, where the agent cannot touch it."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from typing import Literal, NamedTuple

from niceeval.model import FileChange
from niceeval.sandbox.ignores import Ignores
from niceeval.sandbox.patch import Side, git_mode, make_patch
from niceeval.sandbox.trees import MAX_FILE_BYTES, Stamp, Tree

MAX_KEPT_BYTES = 4 * 2**30
MAX_PATCH_TEXT = 64 * 2**20


class _Version(NamedTuple):
    stamp: Stamp
    offset: int = -1
    """Where its contents are in the store, or -1 if they are not."""
    size: int = 0


_Edit = tuple[_Version | None, _Version | None]


class Changes:
    """Tracks the files that change during turns. Call `before_turn` and `after_turn` alternately."""

    def __init__(self, tree: Tree, ignores: Ignores) -> None:
        self.diff: list[FileChange] = []
        self._tree, self._ignores = tree, ignores
        self._store = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so no crash can leave it)
        self._stored = 0
        self._files: dict[str, _Version] = {}
        self._newest = None
        self._edits: dict[str, list[_Edit]] = {}
        self._changes: dict[str, FileChange] = {}

    def close(self) -> None:
        self._store.close()

    async def before_turn(self) -> None:
        await self._rescan()

    async def after_turn(self) -> None:
        before = self._files
        if touched := await self._rescan():
            await asyncio.to_thread(self._record, before, touched)

    async def _rescan(self) -> list[str]:
        """Brings the record up to date, and gives the paths that may have changed."""
        stamps, old = await self._tree.scan(), self._files
        # File times are coarse. One with the newest time seen may have changed again within that tick.
        stale = [
            path
            for path, stamp in stamps.items()
            if (known := old.get(path)) is None or known.stamp != stamp or stamp[0] == self._newest
        ]
        gone = old.keys() - stamps.keys()
        files = old.copy()
        for path in gone:
            del files[path]

        def receive(path: str, data: bytes) -> None:
            if self._stored < MAX_KEPT_BYTES:
                files[path] = _Version(stamps[path], self._stored, len(data))
                self._stored += self._store.write(data)

        for path in stale:
            files[path] = _Version(stamps[path])
        if wanted := [path for path in stale if stamps[path][2] <= MAX_FILE_BYTES]:
            await self._tree.read(wanted, receive)
            self._store.flush()
        self._files = files
        self._newest = max(stamps.values())[0] if stamps else None
        return [*stale, *gone]

    def _side(self, version: _Version | None) -> Side | None:
        if version is None:
            return None
        data = os.pread(self._store.fileno(), version.size, version.offset) if version.offset >= 0 else None
        return Side(git_mode(version.stamp[1]), data)

    def _same(self, a: _Version | None, b: _Version | None) -> bool:
        if a and b and min(a.offset, b.offset) < 0:
            return a.stamp == b.stamp
        return self._side(a) == self._side(b)

    def _record(self, before: dict[str, _Version], touched: list[str]) -> None:
        room = MAX_PATCH_TEXT - sum(len(change.patch) for change in self._changes.values())
        for path in sorted(touched):
            old, new = before.get(path), self._files.get(path)
            if self._same(old, new) or self._ignores.match(path):
                continue
            # Edits join into one unless the eval changed the file between them.
            edits = self._edits.setdefault(path, [])
            if edits and self._same(edits[-1][1], old):
                old = edits.pop()[0]
            if not self._same(old, new):
                edits.append((old, new))
            if earlier := self._changes.pop(path, None):
                room += len(earlier.patch)
            if edits:
                self._changes[path] = _describe(path, edits, self._side, room)
                room -= len(self._changes[path].patch)
        self.diff = [self._changes[path] for path in sorted(self._changes)]


def _describe(
    path: str, edits: list[_Edit], side: Callable[[_Version | None], Side | None], room: int
) -> FileChange:
    omit = "" if room > 0 else f"the diff is over {MAX_PATCH_TEXT >> 20} MiB"
    patch = "".join(make_patch(path, side(old), side(new), omit=omit) for old, new in edits)
    change: Literal["added", "modified", "deleted"] = (
        "deleted" if edits[-1][1] is None else "added" if edits[0][0] is None else "modified"
    )
    return FileChange(path=os.fsencode(path).decode(errors="backslashreplace"), change=change, patch=patch)
