"""Reads the files for sandboxes once, so that every attempt gets the same ones."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from niceeval.model import UsageError

MAX_BYTES = 100 << 20
MAX_FILES = 10_000
GIT_TIMEOUT = 120
_SKIPPED = {".git", "__pycache__", ".venv", ".niceeval"}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_ONE_LINE_FIELD = re.compile(r"^([\w-]+):[ \t]+(.+)$(?!\n[ \t])", re.MULTILINE)


@dataclass(frozen=True)
class File:
    data: bytes
    executable: bool = False


@dataclass(frozen=True)
class Bundle:
    files: Mapping[str, File]

    @property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for name, file in sorted(self.files.items()):
            digest.update(f"{name!a} {file.executable} {len(file.data)}\n".encode() + file.data)
        return digest.hexdigest()


def read_bundle(path: Path, within: Path | None = None) -> Bundle:
    """Reads a file, or all below a folder. With `within`, no link may lead out of that folder."""
    files, size = {}, 0
    for file in _walk(path, within) if path.is_dir() else [path]:
        size += file.stat().st_size
        if size > MAX_BYTES:
            raise UsageError(f"{path} holds over {MAX_BYTES >> 20} MiB. Name a folder with less in it.")
        name = file.relative_to(path).as_posix() if file != path else path.name
        files[name] = File(file.read_bytes(), os.access(file, os.X_OK))
    return Bundle(files)


def _walk(root: Path, within: Path | None) -> Iterator[Path]:
    count = 0
    for folder, folders, names in os.walk(root, followlinks=True):
        paths = [Path(folder, name) for name in sorted(names) if name not in _SKIPPED]
        here = Path(folder).resolve()
        # A link to a folder above would be followed for ever.
        folders[:] = [
            f for f in sorted(folders) if f not in _SKIPPED and not here.is_relative_to((here / f).resolve())
        ]
        for path in (Path(folder), *paths):
            if within and not path.resolve().is_relative_to(within):
                raise UsageError(f"{path.relative_to(within)} is a link that leads out of its repository.")
        count += 1 + len(paths)
        if count > MAX_FILES:
            raise UsageError(f"{root} holds over {MAX_FILES} files. Name a folder with less in it.")
        yield from filter(Path.is_file, paths)


def find_skills(
    root: Path, names: Sequence[str], source: str, within: Path | None = None
) -> dict[str, Bundle]:
    """The chosen skills at `root`, by name. `source` is what errors call it."""
    if not root.exists():
        raise UsageError(f"Skill: {source} does not exist.")
    if root.is_file():
        documents = [root]
    else:
        documents = [file for file in _walk(root, within) if _is_main(file.name)]
        documents = [file for file in documents if file.parent == root] or documents
    found: dict[str, Path] = {}
    # Repositories often hold copies of a skill, one for each agent: the shallowest is the original.
    for document in sorted(documents, key=lambda path: len(path.parts)):
        found.setdefault(_name(document), document)
    listing = ", ".join(sorted(found))
    if not found:
        raise UsageError(f"Skill: {source} holds no SKILL.md.")
    if unknown := [name for name in names if name not in found]:
        raise UsageError(f"Skill: {source} has no skill named {unknown[0]!r}. It has: {listing}.")
    if len(found) > 1 and not names:
        raise UsageError(f"Skill: {source} holds several skills: {listing}. Choose with names=[...].")
    return {name: _skill(name, found[name], found[name] != root, within) for name in names or found}


def _is_main(name: str) -> bool:
    return name.lower() == "skill.md"


def _name(document: Path) -> str:
    try:
        given = _front_matter(document)[0].get("name")
    except UsageError:  # It is reported if this skill is chosen.
        given = None
    return str(given or (document.parent.name if _is_main(document.name) else document.stem))


def _skill(name: str, document: Path, with_folder: bool, within: Path | None) -> Bundle:
    files = dict(read_bundle(document.parent, within).files) if with_folder else {}
    files.pop(document.name, None)
    fields, header, body = _front_matter(document)
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise UsageError(f"Skill: {document} is named {name!r}. Give it a `name` of letters, digits and -.")
    summary = fields.get("description") or body.strip().partition("\n")[0].lstrip("# ")[:500]
    if not summary:
        raise UsageError(f"Skill: {document} is empty.")
    # Some agents silently ignore a skill that lacks either field, or has anything before its header.
    if not (fields.get("name") and fields.get("description")):
        header = _yaml(fields | {"name": name, "description": summary})
    return Bundle(files | {"SKILL.md": File(f"---\n{header}---\n{body}".encode())})


def _front_matter(document: Path) -> tuple[dict[str, Any], str, str]:
    """Splits a document into its front matter's fields, their text as valid YAML, and the rest."""
    try:
        if document.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
        text = document.read_text("utf-8-sig")
        found = _FRONT_MATTER.match(text)
        header = _ONE_LINE_FIELD.sub(_quoted, found[1]) if found else ""
        fields = yaml.safe_load(header) or {}
        if not isinstance(fields, dict) or not all(
            isinstance(fields.get(key) or "", str) for key in ("name", "description")
        ):
            raise ValueError("its front matter must give `name` and `description` as text")
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise UsageError(f"Skill: cannot read {document} as UTF-8 Markdown: {error}") from None
    return fields, header, text[found.end() :] if found else text


def _quoted(field: re.Match[str]) -> str:
    """Quotes a value such as `description: Use when: ...`, which some agents accept and YAML does not."""
    try:
        yaml.safe_load(field[0])
    except yaml.YAMLError:
        return _yaml({field[1]: field[2]}).rstrip()
    return field[0]


def _yaml(fields: dict[str, Any]) -> str:
    return yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=2000)


@contextmanager
def checkout(repo: str, ref: str | None) -> Iterator[tuple[Path, str]]:
    """A folder with the repository's files at `ref`, and the commit that this is."""
    with tempfile.TemporaryDirectory(prefix="niceeval-") as temporary:
        name = re.sub(r"[^\w-]+", "-", repo.rstrip("/").removesuffix(".git").rpartition("/")[2])
        folder = Path(temporary, name or "repository").resolve()
        folder.mkdir()

        def git(*args: str) -> str:
            env = os.environ | {"GIT_TERMINAL_PROMPT": "0", "GIT_DIR": ".git", "GIT_WORK_TREE": "."}
            env.pop("GIT_INDEX_FILE", None)
            done = subprocess.run(
                ["git", *args],
                cwd=folder,
                env=env,
                input="",
                capture_output=True,
                text=True,
                timeout=GIT_TIMEOUT,
            )
            if done.returncode:
                raise OSError(done.stderr.strip())
            return done.stdout.strip()

        try:
            git("init", "--quiet")
            git("fetch", "--quiet", "--depth=1", "--", repo, ref or "HEAD")
            git("checkout", "--quiet", "FETCH_HEAD")
            commit = git("rev-parse", "HEAD")
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = str(error).replace(repo, without_credentials(repo))
            raise UsageError(
                f"git cannot fetch {ref or 'HEAD'} of {without_credentials(repo)}: {cause}"
            ) from None
        yield folder, commit


def without_credentials(url: str) -> str:
    """A URL without the credentials that it may hold."""
    return re.sub(r"(?<=://)[^/@\s]*@", "", url)
