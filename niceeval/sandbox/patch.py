"""Patches in git's format."""

import difflib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_NOT_SHOWN = "Contents not shown: "
_ESCAPED = re.compile('[\0-\x1f\x7f"\\\\\udc80-\udcff]')


@dataclass(frozen=True)
class Side:
    """A file before or after a change. `data` is None where it could not be kept."""

    mode: int
    data: bytes | None


def git_mode(mode: int) -> int:
    return 0o120000 if stat.S_ISLNK(mode) else 0o100755 if mode & 0o100 else 0o100644


def is_partial(patch: str) -> bool:
    """Whether the patch leaves out text that changed."""
    return f"\n{_NOT_SHOWN}" in patch


def hides_content(patch: str) -> bool:
    """Whether a file may have gained something that the patch does not show, as a binary one does."""
    return not patch or is_partial(patch) or "\nBinary files " in patch


def added_lines(patch: str) -> Iterator[str]:
    in_hunk = False
    for line in patch.split("\n"):
        if line.startswith(("@@", "diff ")):
            in_hunk = line.startswith("@@")
        elif in_hunk and line.startswith("+"):
            yield line[1:]


def make_patch(path: str, old: Side | None, new: Side | None, *, omit: str = "") -> str:
    """The patch for one file. With `omit`, which is a reason, it has only the heading."""
    if old and new and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        return make_patch(path, old, None, omit=omit) + make_patch(path, None, new, omit=omit)
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    head = f"diff --git {a} {b}\n"
    if new and not old:
        head, a = f"{head}new file mode {new.mode:o}\n", "/dev/null"
    elif old and not new:
        head, b = f"{head}deleted file mode {old.mode:o}\n", "/dev/null"
    elif old and new and old.mode != new.mode:
        head += f"old mode {old.mode:o}\nnew mode {new.mode:o}\n"
    before, after = old.data if old else b"", new.data if new else b""
    if omit or before is None or after is None:
        return f"{head}{_NOT_SHOWN}{omit or 'the file is too large, or cannot be read'}\n"
    if before == after:
        return head
    if b"\0" in after[:8000] or (b"\0" in before[:8000] and not after):
        return f"{head}Binary files {a} and {b} differ\n"
    tab = "\t" if " " in path else ""
    return f"{head}--- {a}{tab}\n+++ {b}{tab}\n" + "".join(_hunks(_lines(before), _lines(after)))


def _quoted(path: str) -> str:
    escaped = _ESCAPED.sub(lambda found: f"\\{os.fsencode(found[0])[0]:03o}", path)
    return path if escaped == path else f'"{escaped}"'


def _lines(data: bytes) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", data.decode(errors="backslashreplace"))


class _Matcher(difflib.SequenceMatcher[str]):
    """difflib's hunks over rapidfuzz's alignment: difflib's own can take minutes on a long file."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        from rapidfuzz.distance import Indel, Levenshtein

        numbers: dict[str, int] = {}
        a, b = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
        # Indel gives the shortest patch, but takes a bit of memory for each pair of lines.
        self._steps = (Indel if len(a) * len(b) < 2**30 else Levenshtein).opcodes(a, b).as_list()

    def get_opcodes(self) -> Any:
        return self._steps


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    def marked(sign: str, lines: list[str]) -> Iterator[str]:
        for line in lines:
            yield sign + line if line.endswith("\n") else f"{sign}{line}\n\\ No newline at end of file\n"

    def span(start: int, end: int) -> str:
        return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"

    for steps in _Matcher(old, new).get_grouped_opcodes():
        yield f"@@ -{span(steps[0][1], steps[-1][2])} +{span(steps[0][3], steps[-1][4])} @@\n"
        added: list[str] = []
        for kind, old_start, old_end, new_start, new_end in steps:
            if kind == "equal":
                yield from marked("+", added)
                yield from marked(" ", old[old_start:old_end])
                added = []
            else:
                yield from marked("-", old[old_start:old_end])
                added += new[new_start:new_end]
        yield from marked("+", added)
