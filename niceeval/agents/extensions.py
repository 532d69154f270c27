"""What can be added to a coding agent: skills, MCP servers and plugins."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike

from niceeval.agents.bundles import find_skills
from niceeval.model import UsageError
from niceeval.project.paths import from_caller

StrPath = str | PathLike[str]


@dataclass(frozen=True)
class Skill:
    """A skill's Markdown file or folder at `path`, or the skills of the git repository `repo` at `ref`.

    Where there are several, `names` chooses.
    """

    path: StrPath | None = None
    repo: str | None = None
    ref: str | None = None
    names: Sequence[str] = ()

    def __post_init__(self) -> None:
        _set(self, names=(self.names,) if isinstance(self.names, str) else tuple(self.names))
        if self.path is not None and self.repo is None and self.ref is None:
            _set(self, path=str(from_caller(self.path)))
            find_skills(from_caller(self.path), self.names, str(self.path))
        elif self.repo and self.path is None:
            _set(self, repo=locate(self.repo))
        else:
            raise UsageError("Skill takes either `path`, or `repo` and perhaps `ref`.")


@dataclass(frozen=True)
class McpServer:
    """A server that the agent starts in the sandbox, and talks to over stdio.

    `files` are local files or folders to copy in. Where `command` or an argument is one of them, as
    written, it stands for the copy.
    """

    name: str
    command: str
    args: Sequence[str] = ()
    env: Mapping[str, str] | None = None
    files: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise UsageError(f"McpServer: the name {self.name!r} may hold only letters, digits, _ and -.")
        if isinstance(self.args, str) or isinstance(self.files, str):
            raise UsageError(f"McpServer {self.name}: `args` and `files` are lists.")
        files = {os.fspath(file): str(from_caller(file)) for file in self.files}
        for file in files.values():
            if not os.path.exists(file):
                raise UsageError(f"McpServer {self.name}: {file} does not exist.")
        words = [
            os.fspath(word) if isinstance(word, PathLike) else word for word in (self.command, *self.args)
        ]
        command, *args = (files.get(word, word) for word in words)
        _set(self, command=command, args=tuple(args), files=tuple(files.values()))


@dataclass(frozen=True)
class Plugin:
    """The plugin `name` from a marketplace, which is a local folder or a git repository at `ref`."""

    name: str
    marketplace: str
    ref: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise UsageError(f"Plugin: {self.name!r} is not a plugin's name. Leave out any @marketplace.")
        _set(self, marketplace=locate(self.marketplace))


def locate(source: StrPath) -> str:
    """A git URL or an absolute path, from either of those, a relative path or GitHub's `owner/name`."""
    source = os.fspath(source)
    if "://" in source or re.match(r"[\w.-]+@[\w.-]+:", source):
        return source
    if (local := from_caller(source)).exists():
        return str(local)
    if re.fullmatch(r"\w[\w-]*/[\w.-]+", source):
        return f"https://github.com/{source}.git"
    raise UsageError(f"{local} does not exist. Give a folder, a git URL or GitHub's owner/name.")


def _set(frozen: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)
