"""The tools with which a model explores an attempt's folder: list, read and grep."""

from __future__ import annotations

import os
import re
from itertools import islice
from pathlib import Path
from typing import Any

from niceeval.llm import Tool
from niceeval.model.text import repair, show
from niceeval.results.layout import CLASSIFICATION_FILE

PAGE = 12_000
MAX_LISTED = 200
MAX_MATCHES = 20
MAX_FILE_BYTES = 64 << 20
_AROUND = 150


def tool_schema(name: str, description: str, required: dict[str, Any], **optional: Any) -> Tool:
    """Describes a tool for a model. `required` and `optional` map parameters to JSON Schemas."""
    parameters = {"type": "object", "properties": required | optional, "required": list(required)}
    return Tool(name, description, parameters)


_TEXT = {"type": "string"}
TOOLS = [
    # Gemini has refused a tool without parameters.
    tool_schema(
        "list", "Lists the attempt's files, with their sizes: all, or those below a path.", {}, path=_TEXT
    ),
    tool_schema(
        "read",
        f"Reads {PAGE} characters of a file, from `offset`. A negative one counts from the end.",
        {"path": _TEXT},
        offset={"type": "integer"},
    ),
    tool_schema(
        "grep",
        "Finds plain text, in any letter case, in one file or in all. Gives each match's offset.",
        {"text": _TEXT},
        path=_TEXT,
    ),
]


class AttemptFiles:
    """The files of one attempt, without links. A model's path is looked up among them, never opened."""

    def __init__(self, root: Path) -> None:
        found = (Path(parent, name) for parent, _, names in os.walk(root) for name in names)
        self._files = {
            repair(path.relative_to(root).as_posix()): path
            for path in sorted(found)
            if path.is_file() and not path.is_symlink() and path != root / CLASSIFICATION_FILE
        }

    def call(self, name: Any, arguments: Any) -> str:
        """Runs the tool `name` and returns its answer. A bad call gets advice, so the model can retry."""
        given = arguments if isinstance(arguments, dict) else {}
        path, offset, text = given.get("path"), given.get("offset") or 0, given.get("text")
        if path and not (isinstance(path, str) and path in self._files) and name != "list":
            return f"There is no file {show(path, 200)}. Use a path as list gives it."
        try:
            if name == "list":
                return self.listing(path if isinstance(path, str) else "")
            if name == "read" and path and type(offset) is int:
                return self._read(path, offset)
            if name == "grep" and text and isinstance(text, str):
                return self._grep(text, [path] if path else list(self._files))
        except OSError as error:
            return f"That cannot be read: {error.strerror}."
        return "That call fits none of list(), read(path, offset) and grep(text, path)."

    def listing(self, start: str = "") -> str:
        """Lists the first `MAX_LISTED` files whose paths begin with `start`, with their sizes."""
        names = [name for name in self._files if name.startswith(start)] or self._files
        lines = [f"{name} ({self._files[name].stat().st_size} bytes)" for name in names]
        more = [f"and {len(lines) - MAX_LISTED} more"] if len(lines) > MAX_LISTED else []
        return "\n".join(lines[:MAX_LISTED] + more) or "The attempt left no files."

    def _read(self, name: str, offset: int) -> str:
        text = self._text(name)
        start, end, _ = slice(offset, None).indices(len(text))
        page = text[start : start + PAGE]
        return f"Characters {start} to {start + len(page)} of {end}:\n{page}"

    def _grep(self, text: str, names: list[str]) -> str:
        # Plain text, since a model's pattern could take for ever.
        pattern = re.compile(re.escape(text[:_AROUND]), re.IGNORECASE)
        matches = (
            f"{name} at {hit.start()}: {hit.string[max(hit.start() - _AROUND, 0) : hit.end() + _AROUND]}"
            for name in names
            for hit in pattern.finditer(self._text(name))
        )
        lines = list(islice(matches, MAX_MATCHES + 1))
        more = ["There are more matches."] if len(lines) > MAX_MATCHES else []
        return "\n".join(lines[:MAX_MATCHES] + more) or "No match."

    def _text(self, name: str) -> str:
        with self._files[name].open("rb") as file:
            return file.read(MAX_FILE_BYTES).decode(errors="replace")
