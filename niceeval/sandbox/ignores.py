"""What the diff leaves out. A .gitignore has no say, since the agent can write one."""

import re
from collections.abc import Iterable

from niceeval.sandbox.errors import SandboxError

DEFAULT_IGNORES = (
    ".git",
    "node_modules/",
    "__pycache__/",
    ".venv/",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
)


def patterns(ignore: Iterable[str]) -> tuple[str, ...]:
    """A provider's `ignore=` argument, checked."""
    found = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    if found:
        Ignores(found)
    return found


class Ignores:
    """The patterns of the paths that the diff leaves out."""

    def __init__(self, extra: Iterable[str]) -> None:
        from pathspec import PathSpec

        lines = [*DEFAULT_IGNORES, *extra]
        try:
            self._spec = PathSpec.from_lines("gitignore", lines, backend="simple")
        except (ValueError, TypeError, re.error) as error:
            raise SandboxError(f"ignore= takes patterns as in .gitignore: {error}") from None
        self._folders: dict[str, bool] = {"": False}
        undone = [line for line in lines if line.startswith("!")]
        self.folder_names = [
            name
            for name in (line.rstrip("/") for line in lines)
            if re.fullmatch(r"[\w.-]+", name) and not any(name in line or "*" in line for line in undone)
        ]
        """Names of folders that are ignored wherever they are, so that `find` can skip them."""

    def match(self, path: str) -> bool:
        """Whether a path is ignored. A folder's ends in "/". As in git, nothing in an ignored one is kept."""
        if path in self._folders:
            return self._folders[path]
        parent = path[: path.rstrip("/").rfind("/") + 1]
        ignored = self.match(parent) or self._spec.match_file(path)
        if path.endswith("/"):
            self._folders[path] = ignored
        return ignored
