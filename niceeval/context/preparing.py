"""The sandbox that an eval's `prepare` is given."""

from __future__ import annotations

from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from niceeval.context.recorder import Recorder
from niceeval.context.sandbox import EvalSandbox, StrPath
from niceeval.model import UsageError
from niceeval.model.callers import caller
from niceeval.sandbox import CommandFailed, CommandResult, Workspace
from niceeval.sandbox.workspace import describe_exit


class PreparingSandbox(EvalSandbox):
    """A command that fails here raises by default, or a broken set-up would be kept for every later run."""

    def __init__(self, recorder: Recorder, workspace: Workspace) -> None:
        super().__init__(recorder, workspace)
        self.uploaded: list[Path] = []

    def upload(
        self, local: StrPath, to: StrPath = ".", *, as_root: bool = False
    ) -> Coroutine[Any, Any, None]:
        self.uploaded.append(source := Path(caller()[0]).parent / local)
        return super().upload(source, to, as_root=as_root)

    def service(self, name: str, *, user: str | None = None) -> EvalSandbox:
        raise UsageError(f"only the agent's files are kept, so work on the service {name!r} in setup=.")

    def _warn_of_failure(self, command: str, result: CommandResult) -> None:
        raise CommandFailed(f"{describe_exit(command, result)}\nPass check=False if that is expected.")
