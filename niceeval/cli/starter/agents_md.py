"""The block of AGENTS.md that sends coding assistants to the docs. The rest of the file is the user's."""

import os
import shutil
from pathlib import Path

from niceeval import __version__
from niceeval.cli.starter import CARRIED
from niceeval.model import UsageError

BEGIN, END = b"<!-- BEGIN niceeval -->", b"<!-- END niceeval -->"


def block(root: Path) -> bytes:
    index = CARRIED / "docs/README.md"
    # A path inside the project holds for everyone who keeps their environment in the same place.
    path = index.relative_to(root) if index.is_relative_to(root) else index
    text = f"""
## Evals

This project tests its agent with niceeval {__version__}. Before you write or change an eval, an experiment
or an adapter, read the task index of the docs that came with it, and do not guess at its API:

`{path}`

If that file is missing, run `niceeval init`. In an existing suite it only rewrites this block.

Evals are in `evals/*_eval.py`, and experiments in `experiments/`. `niceeval exp` runs them, and
`niceeval show` explains the last run.
"""
    return BEGIN + os.fsencode(text) + END


def with_block(content: bytes, new: bytes) -> bytes:
    """Puts the block into a file's bytes, so that what is around it stays exactly as it was saved."""
    if b"\0" in content:
        raise UsageError("AGENTS.md is not UTF-8 text. Save it as UTF-8, and run `niceeval init` again.")
    newline = b"\r\n" if b"\r\n" in content else b"\n"
    new = new.replace(b"\n", newline)
    marks = content.count(BEGIN), content.count(END)
    if marks == (0, 0):
        gap = newline * (1 if content.endswith(b"\n") else 2) if content else b""
        return content + gap + new + newline
    if marks != (1, 1) or content.index(BEGIN) > content.index(END):
        raise UsageError(
            f"AGENTS.md must have one {BEGIN.decode()} and then one {END.decode()}, or neither. "
            "Mend them, and run `niceeval init` again."
        )
    return content.partition(BEGIN)[0] + new + content.partition(END)[2]


def save(file: Path, content: bytes) -> None:
    """Writes the file atomically. It follows a link, since AGENTS.md often is one."""
    file = file.resolve()
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
