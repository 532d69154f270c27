"""Snapshots of bubblewrap sandboxes: copies of their folders, in the cache."""

import asyncio
import subprocess
from contextlib import suppress
from pathlib import Path

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.interface import Snapshots, shared_folder

_PARTS = ("work", "home", "tmp")


class FolderSnapshots(Snapshots):
    async def has(self, name: str) -> bool:
        return _place(name).is_dir()

    async def remove(self, name: str) -> None:
        script = 'for each; do [ ! -e "$each" ] || { chmod -R u+rwX "$each"; rm -rf "$each"; } || exit; done'
        await _run(f"remove {_place(name)}", "sh", "-c", script, "sh", _place(name), _place(f"{name}.part"))


async def save_folders(root: Path, name: str) -> None:
    (unfinished := _place(f"{name}.part")).mkdir(mode=0o700, parents=True)
    await _copy(root, unfinished)
    unfinished.rename(_place(name))


async def restore_folders(name: str, root: Path) -> None:
    await _copy(_place(name), root)


def _place(name: str) -> Path:
    return shared_folder().parent / "snapshots" / name


async def _copy(source: Path, target: Path) -> None:
    parts = (source / part for part in _PARTS)
    await _run("copy the prepared sandbox", "cp", "-a", "--reflink=auto", *parts, target)


async def _run(what: str, *argv: str | Path) -> None:
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        try:
            assert child.stderr
            complaint = await asyncio.to_thread(child.stderr.read)
        except BaseException:
            with suppress(ProcessLookupError):
                child.kill()
            raise
    if child.returncode:
        raise SandboxError(f"cannot {what}: {complaint.decode(errors='replace').strip()[-1000:]}")
