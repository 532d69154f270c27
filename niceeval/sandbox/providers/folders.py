"""A container's workdir and home: its user can write to both, and gains none of another user's files."""

import os
from collections.abc import Callable
from shlex import quote

from niceeval.sandbox.files import Collector, Files
from niceeval.sandbox.interface import Sandbox
from niceeval.sandbox.process import PIECE, Processes

_LOOK = """
writable() { mkdir -p "$1" 2>/dev/null && [ -w "$1" ]; }
if [ "${HOME:-/}" = / ] || { [ -e "$HOME" ] && ! writable "$HOME"; }; then HOME=/home/agent; fi
id -u; id -g
for folder in "$workdir" "$HOME"; do
  writable "$folder" && echo yes || echo no
  cd -P "$folder" 2>/dev/null && pwd || echo "$folder"
done
"""

# A folder's owner can replace any file in it. With the sticky bit, as in /tmp, a user can only add files.
_OPEN = """
set -e; mkdir -p "$folder"
if [ "$(find "$folder" -mindepth 1 -maxdepth 1 ! -user "$user")" ]
then chmod a+rwxt "$folder"; echo shared
else chown "$user:$group" "$folder"; fi
"""


async def open_folders(sandbox: Sandbox, on_progress: Callable[[str], None]) -> tuple[str, str]:
    """Makes the workdir and the home writable for the sandbox's user, and returns their real paths."""
    processes = Processes(sandbox)

    async def ask(script: str, as_root: bool = False, **variables: str) -> list[str]:
        found = Collector(PIECE, "the image's HOME is too long.")
        assigned = " ".join(f"{name}={quote(value)}" for name, value in variables.items())
        await Files(sandbox, processes).script(
            "prepare the container", assigned + script, found, None, as_root
        )
        return os.fsdecode(found.value()).splitlines()

    try:
        user, group, *found = await ask(_LOOK, workdir=sandbox.workdir)
        for writable, folder in (found[:2], found[2:4]):
            if writable == "no" and await ask(_OPEN, True, folder=folder, user=user, group=group):
                on_progress(f"user {user} may add files to {folder}, but not replace those of other users")
    finally:
        processes.close()
    return found[1], found[3]
