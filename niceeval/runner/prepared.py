"""Runs each eval's `prepare` once, and starts the attempts' sandboxes from what it left."""

from __future__ import annotations

import asyncio
import hashlib
import os
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import NoReturn

from niceeval.context import Recorder, StopEval
from niceeval.context.preparing import PreparingSandbox
from niceeval.model import AttemptError
from niceeval.model.file_digests import IGNORED_NAMES, file_digest
from niceeval.project import Eval
from niceeval.project.datasets import case_digest
from niceeval.project.function_digests import function_digest
from niceeval.project.inputs import collect_reads, count_as_read
from niceeval.runner.evaluate import error_in_suite
from niceeval.sandbox import Provider, SandboxRequest, Snapshots, Workspace, open_workspace, shared_folder
from niceeval.sandbox.catalogue import Catalogue, Entry
from niceeval.sandbox.lifecycle import default_provider

PREPARE_SECONDS = 3600


class PreparedSandboxes:
    """Opens the sandboxes of one run. A `prepare` that has failed is not tried again in that run."""

    def __init__(
        self, root: Path, run_id: str, note: Callable[[str], None], origin: Path | None = None
    ) -> None:
        self._root, self._run_id, self._note = root, run_id, note
        self._catalogue = Catalogue(root, origin)
        self._digests: dict[int, str] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._made: dict[str, Entry | AttemptError] = {}
        self._default: Provider | None = None

    @asynccontextmanager
    async def open(self, item: Eval, provider: Provider | None) -> AsyncIterator[Workspace]:
        """A sandbox as the eval's `prepare`, if any, left it. Raises SandboxError or AttemptError."""
        entry = await self.snapshot_for(item, provider)
        async with self._open(provider or self._default, entry.name if entry else "") as workspace:
            if item.options.prepare:
                count_as_read(entry.files if entry else await self._prepare(item, workspace))
            yield workspace

    async def snapshot_for(self, item: Eval, provider: Provider | None) -> Entry | None:
        """Finds or makes the eval's snapshot. None if it has no `prepare`, or the provider keeps none."""
        if not item.options.prepare:
            return None
        provider = provider or await self._default_provider()
        snapshots = provider.snapshots()
        return await self._snapshot(item, provider, snapshots) if snapshots else None

    def _open(self, provider: Provider | None, snapshot: str = "") -> AbstractAsyncContextManager[Workspace]:
        return open_workspace(
            provider, run_id=self._run_id, on_progress=self._note, project=self._root, snapshot=snapshot
        )

    async def _default_provider(self) -> Provider:
        async with self._locks["default"]:
            self._default = self._default or await default_provider(self._root)
        return self._default

    async def _snapshot(self, item: Eval, provider: Provider, snapshots: Snapshots) -> Entry:
        function = item.options.prepare
        assert function
        # Once, since running it may change a global that it refers to.
        if id(function) not in self._digests:
            owner = item.id, file_digest(self._root / item.file)
            self._digests[id(function)] = function_digest(function, self._root, owner)
        cases = [case_digest(case) or (self._run_id, item.id) for case in item.arguments_for(function)]
        recipe = ascii((self._digests[id(function)], cases))
        async with self._locks[wanted := f"{recipe} {provider!r}"]:
            if wanted not in self._made:
                try:
                    self._made[wanted] = await self._find_or_make(item, provider, snapshots, recipe)
                except AttemptError as error:
                    self._made[wanted] = error
        if isinstance(made := self._made[wanted], AttemptError):
            raise made
        return made

    async def _find_or_make(self, item: Eval, provider: Provider, snapshots: Snapshots, recipe: str) -> Entry:
        request = SandboxRequest("niceeval", self._run_id, self._root, shared_folder(), self._note)
        parts = (recipe, await snapshots.base(provider, request), provider.fingerprint(self._root))
        key, catalogue = hashlib.sha256(ascii(parts).encode()).hexdigest()[:32], self._catalogue
        async with catalogue.locked(key):
            if entry := await catalogue.find(key, snapshots):
                return entry
            self._note(f"preparing the sandbox of {item.id}")
            async with self._open(provider) as workspace:
                entry = catalogue.add(
                    secrets.token_hex(8), key, snapshots, await self._prepare(item, workspace)
                )
                await workspace.save(entry.name)
            return entry

    async def _prepare(self, item: Eval, workspace: Workspace) -> dict[str, str]:
        """Runs the function, and returns the digests of the local files that it used."""
        function, recorder = item.options.prepare, Recorder(self._root, _unused, _unused)
        assert function
        sandbox, limit = PreparingSandbox(recorder, workspace), asyncio.timeout(PREPARE_SECONDS)
        with collect_reads(self._root) as files:
            try:
                async with limit:
                    await function(sandbox, *item.arguments_for(function))
            except StopEval:
                raise AttemptError("sandbox", f"prepare failed: {recorder.fatal_error}") from None
            except (Exception, SystemExit) as error:
                if limit.expired():
                    raise AttemptError("timeout", f"prepare took more than {PREPARE_SECONDS} s") from None
                raise error_in_suite(self._root, error, "prepare failed: ") from None
        if forgotten := recorder.forgotten_await():
            raise forgotten
        # Folders count too, so that a file which is added to one is noticed.
        for source in sandbox.uploaded:
            for path in (source, *source.rglob("*")):
                if IGNORED_NAMES.isdisjoint(path.relative_to(source).parts):
                    files.setdefault(os.path.relpath(path, self._root), file_digest(path))
        return files


def _unused(*_: object) -> NoReturn:
    raise AssertionError("prepare has no judge and no cost")
