"""Files in a sandbox. All is done by scripts inside it, so no link can lead to the host."""

import asyncio
import io
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from shlex import quote
from typing import IO

from niceeval.sandbox.errors import NotFound, OutputTooLarge, SandboxError
from niceeval.sandbox.interface import Sandbox
from niceeval.sandbox.process import PIECE, Command, Processes, Sink, discard

MAX_DOWNLOAD = 4 * 2**30

_MISSING, _LEADS_OUT = 90, 91

# `within PATH ROOT` resolves PATH, which need not exist, and leaves the script unless it is in ROOT.
_WITHIN = f"""
within() {{
  at=$1 hops=0
  until cd -P -- "$at/" 2>/dev/null; do
    if [ -L "$at" ]; then
      [ $((hops += 1)) -lt 40 ] || exit {_LEADS_OUT}
      to=$(readlink -- "$at"; echo .) && to=${{to%?.}}
      case $to in /*) at=$to ;; *) at=${{at%/*}}/$to; esac
    else at=${{at%/*}}; fi
  done
  case $PWD/ in "${{2%/}}"/*) ;; *) exit {_LEADS_OUT}; esac
}}
"""


class Collector:
    """A sink that keeps what it is given, up to a limit."""

    def __init__(self, limit: int, refusal: str, into: IO[bytes] | None = None) -> None:
        self.file = into or io.BytesIO()
        self._room, self._refusal = limit, refusal

    async def __call__(self, data: bytes) -> None:
        self._room -= len(data)
        if self._room < 0:
            raise OutputTooLarge(self._refusal)
        self.file.write(data)

    def value(self) -> bytes:
        self.file.seek(0)
        return self.file.read()


def pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(PIECE), b"")


class Files:
    """Reads and writes a sandbox's files.

    A path in the workdir or the home may pass through links only if they stay in that folder.
    """

    def __init__(self, sandbox: Sandbox, processes: Processes) -> None:
        self._sandbox, self._processes = sandbox, processes

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._sandbox.workdir, path))

    def _guard(self, path: str, *, follow: bool) -> str:
        """The line that checks an absolute path: all of it, or with `follow` off only its folder."""
        for root in (self._sandbox.workdir, self._sandbox.home):
            if path.startswith(root + "/"):
                return f"within {quote(path if follow else posixpath.dirname(path))} {quote(root)}\n"
        return ""

    async def script(
        self,
        what: str,
        script: str,
        stdout: Sink = discard,
        input: Iterable[bytes] | None = None,
        as_root: bool = False,
    ) -> None:
        """Runs one of our own scripts. `what` completes "cannot ..." if it fails."""
        complaints = bytearray()

        async def stderr(data: bytes) -> None:
            complaints.extend(data[: max(0, 2000 - len(complaints))])

        command = Command(_WITHIN + script, cwd="/", as_root=as_root, open_stdin=input is not None)
        code = await self._processes.run(command, stdout, stderr, input or ())
        if code == _MISSING:
            raise NotFound(f"cannot {what}: the sandbox has no such file.")
        if code == _LEADS_OUT:
            raise SandboxError(
                f"cannot {what}: a symlink on the way loops, or leads out of the workdir or home."
            )
        if code:
            raise SandboxError(
                f"cannot {what}: {complaints.decode(errors='replace').strip() or f'exit {code}'}"
            )

    async def read(self, path: str, sink: Sink, *, as_root: bool = False) -> None:
        file = quote(full := self.absolute(path))
        script = f"""{self._guard(full, follow=True)}[ -e {file} ] || exit {_MISSING}
            [ -f {file} ] || {{ echo 'it is not a regular file.' >&2; exit 1; }}
            cat {file}"""
        await self.script(f"read {path}", script, sink, as_root=as_root)

    async def exists(self, path: str, *, as_root: bool = False) -> bool:
        """Whether the path exists. A link counts, but what lies behind one that leads out does not."""
        file = quote(full := self.absolute(path))
        script = f"({self._guard(full, follow=False)}[ -e {file} ] || [ -L {file} ]) || exit {_MISSING}"
        try:
            await self.script(f"look for {path}", script, as_root=as_root)
        except NotFound:
            return False
        return True

    async def write(self, path: str, data: bytes, *, append: bool = False, executable: bool = False) -> str:
        """Writes a file, replacing any link there. Returns the outermost folder that it made, or ""."""
        file = quote(full := self.absolute(path))
        script = f"""{self._guard(full, follow=append)}set -e
            folder={quote(posixpath.dirname(full))} made=
            at=$folder; until [ -e "$at/" ] || [ -e "$at" ]; do made=$at at=${{at%/*}}; done
            [ -d "$folder" ] || mkdir -p "$folder"
            {"" if append else f"if [ -L {file} ] || [ -p {file} ]; then rm {file}; fi"}
            cat {">>" if append else ">"}{file}
            {f"chmod +x {file}" if executable else ""}
            printf %s "$made" """
        made = Collector(PIECE, f"cannot write {path}: the path is too long.")
        await self.script(f"write {path}", script, made, pieces(io.BytesIO(data)))
        return made.value().decode(errors="surrogateescape")

    async def remove(self, path: str, *, and_empty_up_to: str = "") -> None:
        """Removes a file or a whole folder, if it is there; then folders above it, if they are empty."""
        full = self.absolute(path)
        if (self._sandbox.workdir + "/").startswith(full.rstrip("/") + "/"):
            raise SandboxError(f"cannot remove {path}: it is or holds the workdir. Name something in it.")
        script = f"{self._guard(full, follow=False)}cd / && rm -rf {quote(full)} || exit\n"
        while and_empty_up_to and (full := posixpath.dirname(full)).startswith(and_empty_up_to):
            script += f"rmdir {quote(full)} || true\n"
        await self.script(f"remove {path}", script)

    async def write_many(
        self, files: Mapping[str, bytes | Path], what: str, *, as_root: bool = False
    ) -> None:
        """Writes contents, or copies of local files, links and (empty) folders, in one go."""
        entries = {self.absolute(path): source for path, source in files.items()}
        folders = {path for path, source in entries.items() if _is_folder(source)}
        others = {path: source for path, source in entries.items() if path not in folders}
        folders |= {posixpath.dirname(path) for path in others}
        lines = [self._guard(folder, follow=True) for folder in sorted(folders)]
        lines += ["set -e --", *(f"[ -d {each} ] || mkdir -p {each}" for each in map(quote, sorted(folders)))]
        # tar replaces a file whole, so a script that is given new contents would lose its mode.
        rewritten = (quote(path) for path, source in others.items() if isinstance(source, bytes))
        lines += [f'if [ -f {each} ] && [ -x {each} ]; then set -- "$@" {each}; fi' for each in rewritten]
        if others:
            lines += ["tar -xomf - -C /", '[ $# = 0 ] || chmod +x "$@"']
        with tempfile.TemporaryFile() as archive:
            try:
                await asyncio.to_thread(_pack, others, archive)
            except OSError as error:
                raise SandboxError(f"cannot {what}: {error}") from None
            await self.script(what, "\n".join(lines), input=pieces(archive), as_root=as_root)

    async def upload(self, local: Path, to: str, *, as_root: bool = False) -> None:
        if not local.exists():
            raise NotFound(f"cannot upload {local}: there is no such file or folder.")
        if local.is_dir():
            found = await asyncio.to_thread(sorted, local.rglob("*"))
            files = {to: local.resolve()} | {posixpath.join(to, p.relative_to(local)): p for p in found}
        else:
            into = posixpath.basename(to) in ("", ".")
            files = {posixpath.join(to, local.name) if into else to: local.resolve()}
        await self.write_many(files, f"upload {local} to {to}", as_root=as_root)

    async def download(self, path: str, local: Path, *, as_root: bool = False) -> None:
        """`local` becomes a copy of the file or folder. Links in a folder are left out."""
        file = quote(full := self.absolute(path))
        folder, name = posixpath.split(full)
        script = f"""{self._guard(full, follow=True)}[ -e {file} ] || exit {_MISSING}
            if [ -d {file} ]; then tar -cf - -C {file} .
            else tar -chf - -C {quote(folder)} {quote(f"./{name}")}; fi"""
        with tempfile.TemporaryFile() as archive:
            refusal = f"cannot download {path}: it is over {MAX_DOWNLOAD >> 30} GiB. Name a part of it."
            sink = Collector(MAX_DOWNLOAD, refusal, archive)
            await self.script(f"download {path}", script, sink, as_root=as_root)
            try:
                await asyncio.to_thread(_unpack, archive, local)
            except (OSError, KeyError, tarfile.TarError) as error:
                raise SandboxError(f"cannot download {path} to {local}: {error}") from None


def _is_folder(source: bytes | Path) -> bool:
    return isinstance(source, Path) and source.is_dir() and not source.is_symlink()


def _plain_mode(entry: tarfile.TarInfo) -> int:
    return 0o755 if entry.mode & 0o100 else 0o644


def _pack(files: Mapping[str, bytes | Path], into: IO[bytes]) -> None:
    def owned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.mode = _plain_mode(entry)
        entry.uid = entry.gid = 0
        return entry

    with tarfile.open(fileobj=into, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, source in files.items():
            if isinstance(source, Path):
                archive.add(source, path.lstrip("/"), recursive=False, filter=owned)
            else:
                entry = tarfile.TarInfo(path.lstrip("/"))
                entry.size = len(source)
                archive.addfile(entry, io.BytesIO(source))
    into.seek(0)


def _unpack(source: IO[bytes], local: Path) -> None:
    source.seek(0)
    with tarfile.open(fileobj=source, mode="r:") as archive:
        entries = [entry for entry in archive if entry.isfile() or entry.isdir() or entry.islnk()]
        if not entries:
            raise OSError("it is not a regular file or a folder.")
        for entry in entries:
            # The sandbox's own tar wrote these names.
            if entry.name.startswith("/") or ".." in entry.name.split("/") or entry.issparse():
                raise OSError(f"the archive has a bad entry, {entry.name!r}.")
            target = local / entry.name if entries[0].isdir() else local
            (target if entry.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
            if content := archive.extractfile(entry):
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
                target.chmod(_plain_mode(entry))
