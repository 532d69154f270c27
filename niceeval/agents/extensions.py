"""What can be added to a coding agent: skills, MCP servers and plugins."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike

from niceeval.agents.bundles import find_skills
from niceeval.model import UsageError
from niceeval.project.paths import from_caller

StrPath = str | PathLike[str]


@dataclass(frozen=True)
class Skill:
    """A skill to install for a coding agent. Give either `path` or `repo`.

    Args:
        path: A skill's Markdown file or folder, or a folder of skills. A relative path starts at the calling
            file's folder.
        repo: A git repository: a URL, a local path or GitHub's `owner/name`.
        ref: The branch, tag or commit of `repo`. The default is its HEAD.
        names: Which skills to take, where there are several.

    Raises:
        UsageError: Both or neither of `path` and `repo` are given, or `path` holds no such skill.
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
    """An MCP server: a `command` that the agent starts in the sandbox, or a `url` that it connects to.

    If the command does not start, or the URL does not answer, the attempt is errored.

    Args:
        name: Up to 64 letters, digits, `_` and `-`.
        command: The program that starts it.
        args: The program's arguments.
        env: Variables for it.
        files: Local files or folders to copy into the sandbox. Where `command` or an argument is written
            exactly like one of them, it is replaced by the copy's path.
        url: Where it serves Streamable HTTP, as seen from the sandbox.
        headers: Headers for each request to `url`. Those that hold secrets are masked in results.

    Raises:
        UsageError: The name or the URL is invalid, a file does not exist, or the two kinds are mixed.
    """

    name: str
    command: str = ""
    args: Sequence[str] = ()
    env: Mapping[str, str] | None = None
    files: Sequence[str] = ()
    url: str | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise UsageError(f"McpServer: the name {self.name!r} may hold only letters, digits, _ and -.")
        if isinstance(self.args, str) or isinstance(self.files, str):
            raise UsageError(f"McpServer {self.name}: `args` and `files` are lists.")
        if bool(self.command or self.args or self.env or self.files) == bool(
            self.url or self.headers
        ) or not (self.command or self.url):
            raise UsageError(
                f"McpServer {self.name} takes `command`, with `args`, `env` and `files`, "
                "or else `url`, with `headers`."
            )
        if self.url and not re.match(r"https?://[^/\s]", self.url):
            raise UsageError(f"McpServer {self.name}: `url` must begin with http:// or https://.")
        if re.match("https?://", os.fspath(self.command)):
            raise UsageError(f"McpServer {self.name}: the command is a URL. Give it as url=.")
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
    """A plugin to install for Claude Code or Codex.

    Args:
        name: The plugin's name, without `@marketplace`.
        marketplace: A local folder, a git URL or GitHub's `owner/name`.
        ref: The branch, tag or commit of the marketplace's repository.

    Raises:
        UsageError: The name is invalid, or the local folder does not exist.
    """

    name: str
    marketplace: str
    ref: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise UsageError(f"Plugin: {self.name!r} is not a plugin's name. Leave out any @marketplace.")
        _set(self, marketplace=locate(self.marketplace))


def locate(source: StrPath) -> str:
    """Resolves a git URL, a path or GitHub's `owner/name` to a git URL or an absolute path."""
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
