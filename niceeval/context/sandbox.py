"""`t.sandbox`: the eval's own view of the attempt's sandbox, recorded so that it can be replayed."""

from __future__ import annotations

import copy
import hashlib
import json
import os
import re
import shlex
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from niceeval.context import checks
from niceeval.context.handles import HOLDS, Finding, Handle
from niceeval.context.late import Scene, Sight, watch
from niceeval.context.recorder import Recorder, awaited
from niceeval.context.scope import ANY, assert_on
from niceeval.expect.matchers import has_text
from niceeval.model import Answer, AttemptError, FileChange, Question
from niceeval.model.callers import caller
from niceeval.model.events import Command
from niceeval.model.text import shorten
from niceeval.results.o11y import behaviour
from niceeval.sandbox import (
    CommandFailed,
    CommandResult,
    CommandTimeout,
    OutputTooLarge,
    SandboxError,
    Workspace,
)
from niceeval.sandbox.patch import added_lines, hides_content
from niceeval.sandbox.workspace import describe_exit

RESULTS_FILE = "__niceeval__/results.json"

StrPath = str | os.PathLike[str]

# An eval may catch these, so they are answers like any other. Any other SandboxError means that it broke.
_ANSWERS: dict[str, type[Exception]] = {
    "not_found": FileNotFoundError,
    "timeout": CommandTimeout,
    "too_large": OutputTooLarge,
}
_NOT_RUN = {126: "a program could not be run", 127: "a program was not found"}


class EvalSandbox:
    """`t.sandbox`: runs the eval's own commands in the attempt's sandbox, and asserts on changed files.

    Relative paths in the sandbox start at its workdir, and local ones at the file that names them.
    Every answer is recorded, so that `rescore` can replay it. With `as_root`, root does the work, where the
    sandbox has one.
    """

    def __init__(self, recorder: Recorder, workspace: Workspace | None) -> None:
        # With no workspace, every answer is replayed.
        self._recorder = recorder
        self._scene: Scene | None = None
        self._workspace = workspace
        self._service: tuple[str, str | None] | None = None
        self._changes: list[int] = []

    def service(self, name: str, *, user: str | None = None) -> EvalSandbox:
        """The same calls in one of the services of `docker(compose=)`. The diff is still the agent's.

        A call errors the attempt if there is no such service, or its image has no `sh`.

        Args:
            name: The service's name. The agent's own is "main" unless `docker(service=)` names another.
            user: The user to work as, in place of the service's own.
        """
        view = copy.copy(self)
        view._service = (name, None if user is None else str(user))
        return view

    @awaited
    async def run(
        self,
        *argv: StrPath,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes | None = None,
        timeout: float | None = None,
        as_root: bool = False,
        check: bool | None = None,
    ) -> CommandResult:
        """Runs a program, with no shell.

        Args:
            argv: The program and its arguments.
            cwd: The folder to run in. The workdir by default.
            env: Variables to add to the sandbox's.
            input: What the program reads on stdin.
            timeout: Seconds after which the program is ended, and CommandTimeout is raised.
            as_root: Whether to run as root, where the sandbox allows that.
            check: With True, an exit code other than 0 raises CommandFailed. With False it is expected.
                By default there is a warning for one in `setup`, and for 126 or 127 anywhere.
        """
        words = [os.fspath(word) for word in argv]
        return await self._run(shlex.join(words), words, cwd, env, input, timeout, as_root, check)

    @awaited
    async def shell(
        self,
        script: str,
        *,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        input: str | bytes | None = None,
        timeout: float | None = None,
        as_root: bool = False,
        check: bool | None = None,
    ) -> CommandResult:
        """Runs a script with `sh`. The options are those of `run`."""
        return await self._run(script, ["sh", "-c", script], cwd, env, input, timeout, as_root, check)

    @awaited
    async def read_text(self, path: StrPath, default: Any = ANY, *, as_root: bool = False) -> Any:
        """Reads a file as UTF-8. Raises FileNotFoundError if there is no such file and no `default`."""

        async def read(workspace: Workspace) -> str:
            return (await workspace.read_bytes(path, as_root=as_root)).decode(errors="replace")

        try:
            return await self._ask(f"read_text({os.fspath(path)!r})", read, as_root=as_root)
        except FileNotFoundError:
            if default is ANY:
                raise
            return default

    @awaited
    async def read_bytes(self, path: StrPath, *, as_root: bool = False) -> bytes:
        """Reads a file. Raises FileNotFoundError if there is none."""

        async def read(workspace: Workspace) -> str:
            data = await workspace.read_bytes(path, as_root=as_root)
            # Base64 would hide a secret from the masking; this keeps ASCII as it is.
            return data.decode("latin-1")

        text = await self._ask(f"read_bytes({os.fspath(path)!r})", read, as_root=as_root)
        return str(text).encode("latin-1", "replace")

    @awaited
    async def exists(self, path: StrPath, *, as_root: bool = False) -> bool:
        """Whether there is a file or a folder at the path."""
        question = f"exists({os.fspath(path)!r})"
        return bool(await self._ask(question, lambda box: box.exists(path, as_root=as_root), as_root=as_root))

    @awaited
    async def write_files(self, mapping: Mapping[str, str | bytes], *, as_root: bool = False) -> None:
        """Writes each content to its path, and makes folders as needed. It is no part of the diff."""
        question = (
            f"write_files({shorten(', '.join(map(str, mapping)), 200)}) #{_short_hash(*mapping.items())}"
        )
        await self._ask(
            question, lambda box: box.write_files(mapping, as_root=as_root), changes=True, as_root=as_root
        )

    def upload(
        self, local: StrPath, to: StrPath = ".", *, as_root: bool = False
    ) -> Coroutine[Any, Any, None]:
        """Copies a local file, or the contents of a local folder, into the folder `to`."""
        source = Path(caller()[0]).parent / local

        async def upload() -> None:
            # From the root, so that a suite that has moved can still be rescored.
            name = os.path.relpath(source, self._recorder.root)
            question = f"upload({name!r}, {os.fspath(to)!r}) #{_tree_digest(source)}"
            await self._ask(
                question, lambda box: box.upload(source, to, as_root=as_root), changes=True, as_root=as_root
            )

        return self._recorder.expect_await(upload(), "upload")

    def download(self, path: StrPath, local: StrPath, *, as_root: bool = False) -> Coroutine[Any, Any, None]:
        """Makes `local` a copy of a file or folder. It is not recorded, so it cannot be rescored."""
        target = Path(caller()[0]).parent / local

        async def download() -> None:
            if self._workspace is None:
                self._recorder.stop(
                    AttemptError("replay", f"download({os.fspath(path)!r}) is never recorded")
                )
            await self._ask(
                f"download({os.fspath(path)!r})", lambda box: box.download(path, target, as_root=as_root)
            )

        return self._recorder.expect_await(download(), "download")

    @property
    def diff(self) -> list[FileChange]:
        """The files that changed during the turns so far, by path."""
        recorder = self._recorder
        turns = len(recorder.transcript.turns)
        answers = recorder.transcript.evidence.answers
        for answer in answers:
            if (answer.question, answer.after_turn) == (Question.DIFF, turns) and self._workspace is None:
                return [FileChange(**change) for change in answer.value]
        value = (
            [asdict(change) for change in self._workspace.diff]
            if self._workspace
            else recorder.recall(Question.DIFF)
        )
        answers[:] = [each for each in answers if (each.question, each.after_turn) != (Question.DIFF, turns)]
        answers.append(Answer(question=Question.DIFF, after_turn=turns, value=value))
        return [FileChange(**change) for change in value]

    def file_changed(self, path: StrPath | re.Pattern[str]) -> Handle:
        """Asserts that the agent added or modified this file, or one whose path matches the pattern."""
        return self._assert("file_changed", lambda: self._changed(path, ("added", "modified")), path)

    def file_deleted(self, path: StrPath | re.Pattern[str]) -> Handle:
        """Asserts that the agent deleted this file, or one whose path matches the pattern."""
        return self._assert("file_deleted", lambda: self._changed(path, ("deleted",)), path)

    def not_in_diff(self, pattern: str | re.Pattern[str]) -> Handle:
        """Asserts that no line that the agent added has this text or pattern.

        It is unavailable if a changed file is binary, or too large for its patch to be stored whole.
        """

        def check() -> Finding:
            diff = self.diff
            for change in diff:
                added = list(added_lines(change.patch))
                for text in (*added, "\n".join(added)) if added else ():
                    if has_text(text, pattern):
                        return Finding(0, f"{change.path} gained: {shorten(text, 300)}")
            for change in diff:
                if change.change != "deleted" and hides_content(change.patch):
                    return Finding(None, f"the diff does not show what {change.path} gained")
            return HOLDS

        return self._assert("not_in_diff", check, pattern)

    def no_failed_shell_commands(self) -> Handle:
        """Asserts that none of the agent's shell commands failed. The eval's own do not count."""
        recorder, check = self._recorder, checks.no_failed_shell_commands
        self._scene = self._scene or Scene(recorder.transcript, recorder.transcript.turns)
        sight = Sight(self._scene)
        handle = assert_on(recorder, sight.seen if sight.last else [], "no_failed_shell_commands", check)
        return watch(recorder, sight, check, handle)

    def _assert(self, method: str, check: Callable[[], Finding], argument: object) -> Handle:
        shown = os.fspath(argument) if isinstance(argument, os.PathLike) else argument
        return assert_on(self._recorder, self._recorder.transcript.turns, method, lambda _: check(), shown)

    def _changed(self, path: StrPath | re.Pattern[str], kinds: tuple[str, ...]) -> Finding:
        diff = self.diff
        for change in diff:
            named = (
                path.search(change.path) if isinstance(path, re.Pattern) else Path(path) == Path(change.path)
            )
            if named and change.change in kinds:
                return HOLDS
        changes = shorten(", ".join(f"{change.path} ({change.change})" for change in diff), 500)
        return Finding(0, f"the diff has only: {changes}" if diff else "the agent changed no file")

    async def _run(
        self,
        shown: str,
        argv: list[str],
        cwd: StrPath | None,
        env: Mapping[str, str] | None,
        input: str | bytes | None,
        timeout: float | None,
        as_root: bool,
        check: bool | None,
    ) -> CommandResult:
        async def run(workspace: Workspace) -> dict[str, Any]:
            summary = json.dumps({"o11y": behaviour(turns, self._recorder.spend())})
            # Before any turn there is nothing to sum up, and `git clone URL .` needs an empty folder.
            async with (
                workspace.lend(RESULTS_FILE, summary) if turns and not self._service else nullcontext()
            ):
                result = await workspace.run(
                    *argv, cwd=cwd, env=env, input=input, timeout=timeout, as_root=as_root
                )
            return asdict(result)

        turns = self._recorder.transcript.turns
        event = Command(command=f"[{self._service[0]}] {shown}" if self._service else shown)
        self._recorder.transcript.append(event)
        # The variables' values stay out of it: they are often secrets, which change from run to run.
        digest = _short_hash(argv, os.fspath(cwd or "."), sorted(env or ()), input, timeout, as_root)
        result = CommandResult(**await self._ask(f"`{shorten(shown, 200)}` #{digest}", run, changes=True))
        event.exit_code, event.stdout, event.stderr = result.exit_code, result.stdout, result.stderr
        if result.exit_code and check:
            raise CommandFailed(describe_exit(shown, result))
        if result.exit_code and check is None:
            self._warn_of_failure(shown, result)
        return result

    def _warn_of_failure(self, command: str, result: CommandResult) -> None:
        """Warns of a failed command for which the agent could wrongly be blamed."""
        advice = "Pass check=True to make that an error, or check=False if it is expected."
        if self._recorder.in_setup:
            cause = "A command failed in the eval's setup, so the agent may have had a broken task."
        elif why := _NOT_RUN.get(result.exit_code):
            cause = f"In one of the eval's commands {why}, which may be no fault of the agent."
        else:
            return
        self._recorder.transcript.warn(f"{cause} {advice}\n{describe_exit(command, result)}")

    async def _ask(
        self,
        question: str,
        action: Callable[[Workspace], Awaitable[Any]],
        *,
        changes: bool = False,
        as_root: bool = False,
    ) -> Any:
        question += " as root" if as_root else ""
        if service := self._service:
            question += f" in {service[0]}" + (f" as {service[1]}" if service[1] else "")

        async def find_out() -> dict[str, Any]:
            assert self._workspace is not None
            try:
                workspace = await self._workspace.service(*service) if service else self._workspace
                return {"result": await action(workspace)}
            except tuple(_ANSWERS.values()) as error:
                kind = next(name for name, kind in _ANSWERS.items() if isinstance(error, kind))
                return {"error": kind, "message": str(error)}
            except SandboxError as error:
                self._recorder.stop(AttemptError("sandbox", str(error)))

        # An answer holds only for a sandbox that had the same things done to it. A sum ignores their order,
        # which varies between tasks.
        state = f"{sum(self._changes):x}"
        if changes:
            self._changes.append(int(_short_hash(question), 16))
        answer = await self._recorder.ask(question, find_out, state)
        if "error" in answer:
            raise _ANSWERS[answer["error"]](answer["message"])
        return answer["result"]


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def _tree_digest(source: Path) -> str:
    if not source.exists():
        raise FileNotFoundError(f"there is no {source} to upload")
    parts = []
    for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
        if path.is_file() and "__pycache__" not in path.parts:
            with path.open("rb") as file:
                parts.append(
                    (path.relative_to(source).as_posix(), hashlib.file_digest(file, "sha256").digest())
                )
    return _short_hash(*parts)
