"""Finds the suite's files that a launched adapter is built from or reads, in any language.

Another process's reads cannot be watched, so this goes by what its command and its code name.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from niceeval.model import Launch
from niceeval.model.file_digests import file_digest
from niceeval.project.discovery import CONFIG_FILE, Suite
from niceeval.project.sources import imported_names
from niceeval.project.walking import ignore_patterns, walk

MAX_SEARCHED_BYTES = 1 << 20
"""A larger file counts by its content, and is not searched for the names of others."""

# One file of a language brings in all of that language, with what its tools build by.
_LANGUAGES = [
    line.split()
    for line in (
        ".go go.mod go.sum go.work",
        ".js .mjs .cjs .jsx .ts .mts .cts .tsx package.json package-lock.json tsconfig.json deno.json "
        "pnpm-lock.yaml yarn.lock bun.lock",
        ".rs Cargo.toml Cargo.lock",
        ".java .kt .kts .scala .groovy .gradle .sbt .clj pom.xml",
        ".cs .fs .csproj .fsproj",
        ".c .h .cc .cpp .cxx .hpp CMakeLists.txt",
        ".rb Gemfile Gemfile.lock",
        ".php composer.json composer.lock",
        ".ex .exs .erl mix.lock",
        ".hs .cabal",
        ".dart pubspec.yaml",
        *(".swift", ".zig", ".lua", ".jl", ".R", ".pl .pm", ".ml .mli"),
    )
]
_LANGUAGE_OF = {mark: number for number, marks in enumerate(_LANGUAGES) for mark in marks}
_SCRIPTS = {".sh", ".bash", "Makefile", "Dockerfile", "Justfile", "justfile"}
_SETTINGS = {".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".j2", ".jinja", ".jinja2", ".tmpl"}
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".xlsx", ".parquet", ".gz"}
_NEVER = {".log", ".pid", ".tmp", ".swp", ".pyc", ".tsbuildinfo", ".DS_Store"}

_QUOTED = re.compile(r"""(?<=["'`])[^"'`\n]{1,300}(?=["'`])""")
_EMBEDDED = re.compile(r"^//go:embed (.+)", re.MULTILINE)
_WORD = re.compile(r"[\w.@+*/${}-]+")
_PLACEHOLDER = re.compile(r"[$#]?\{[^{}]*\}|\$\w+|%[sdv]|\*\*/|\*+")
_OUR_REPORT = re.compile(rb'"format": ?"niceeval\.')


def is_code(path: str) -> bool:
    """Whether a file is a program's source, by its name."""
    return not _marks(path).isdisjoint({".py", *_SCRIPTS, *_LANGUAGE_OF})


class SuiteFiles:
    """The suite's files as they are now, by paths from its root."""

    def __init__(self, suite: Suite) -> None:
        self._root = suite.root
        self._named: dict[str, list[str]] = {}
        self._folders: dict[str, list[str]] = {}
        self._all = [
            path
            for path in walk(suite.root, ignore_patterns(suite.root))
            if _marks(path).isdisjoint(_NEVER) and not _is_the_runners(path)
        ]
        for path in self._all:
            self._named.setdefault(path.rpartition("/")[2], []).append(path)
            folder = path
            while folder := folder.rpartition("/")[0]:
                self._folders.setdefault(folder, []).append(path)
        read = (paths for module, paths in suite.inputs.read_by.items() if module in suite.sources)
        self._datasets = {path for paths in read for path in paths if _marks(path) & _TABLES}

    def of_adapter(self, agent: Launch, settings: Iterable[str]) -> dict[str, str]:
        """The digest of each file that the adapter rests on. `settings` are texts that it is given."""
        found = dict.fromkeys(self._launched(agent))
        given = [*agent.argv, *agent.variables.values(), *settings, _text(self._root / ".env")]
        words = (
            word for text in given for word in (text, *_WORD.findall(text)) if "/" in word or "." in word
        )
        found |= dict.fromkeys(path for word in words for path in self._called(word, folders=True))
        if agent.argv[0] != sys.executable and not any(map(is_code, found)):
            # A build tool or a binary, as in `cargo run`, says nothing of where the code is.
            tools = {"Makefile", "Justfile", "justfile", "Dockerfile", *_LANGUAGE_OF}
            found |= dict.fromkeys(self._unowned(path for path in self._all if _marks(path) & tools))
        queue, languages = list(found), set()
        for path in queue:
            more = list(self._needed_by(path))
            if (language := _language(path)) is not None and language not in languages:
                languages.add(language)
                more += self._unowned(each for each in self._all if _language(each) == language)
            for each in more:
                if each not in found:
                    found[each] = None
                    queue.append(each)
        return {path: file_digest(self._root / path) for path in sorted(found) if self._has_content(path)}

    def _launched(self, agent: Launch) -> Iterator[str]:
        """The files on the command line, and all that is in the adapter's own folder."""
        places = [os.path.normpath(agent.cwd / word) for word in (*agent.argv, ".") if len(word) < 500]
        for path in (os.path.relpath(place, self._root) for place in places):
            if path in self._named.get(path.rpartition("/")[2], ()):
                yield path
                path = path.rpartition("/")[0]
            yield from self._unowned(self._folders.get(path, ()))
        for word in agent.argv[1:]:
            yield from self._modules(word.partition(":")[0])

    def _needed_by(self, path: str) -> Iterator[str]:
        texts, modules = _mentions(self._root / path, file_digest(self._root / path))
        for module in modules:
            yield from self._modules(module)
        for text in texts:
            yield from self._called(text, folders=True)
            for word in text.split() if " " in text else ():
                yield from self._called(word, folders=False)

    def _modules(self, dotted: str) -> Iterator[str]:
        """The Python files of a module and its packages, in any folder, since `sys.path` is unknown."""
        parts = dotted.split(".")
        for end in range(1, len(parts) + 1):
            stem = "/".join(parts[:end])
            yield from self._unowned(self._ending_in(f"{stem}.py"))
            for name in ("__init__", "__main__"):
                yield from self._unowned(self._ending_in(f"{stem}/{name}.py"))

    def _called(self, text: str, *, folders: bool) -> Iterable[str]:
        """The files that a text may name: by the end of their path, by a folder, or by a pattern."""
        parts = _PLACEHOLDER.sub("*", text.removeprefix(f"{self._root}/")).split("/")
        while parts and parts[0] in ("", ".", "..", "*"):
            del parts[0]
        while parts and parts[-1] in ("", "*"):
            del parts[-1]
        name = "/".join(parts)
        if exact := self._ending_in(name):
            return exact
        if not folders or not name:
            return ()
        pattern = f"*{name}" if re.fullmatch(r"\.\w+", name) and name not in self._folders else name
        if "*" not in pattern:
            homes = (each for each in self._folders if each == name or each.endswith(f"/{name}"))
            return self._unowned(path for home in homes for path in self._folders[home])
        if not re.search(r"\w/|\.\w+$", pattern):
            return ()
        matching = (path for path in self._all if fnmatchcase(f"/{path}", f"*/{pattern}"))
        return self._unowned(matching)

    def _ending_in(self, name: str) -> list[str]:
        return [
            path for path in self._named.get(name.rpartition("/")[2], ()) if f"/{path}".endswith(f"/{name}")
        ]

    def _unowned(self, paths: Iterable[str]) -> list[str]:
        """Leaves out the evals' files, which count for an adapter only if it names them exactly."""
        return [path for path in paths if not path.startswith("evals/") and path not in self._datasets]

    def _has_content(self, path: str) -> bool:
        """An empty file, such as a shell makes for a command's output, is as none. So is our own report."""
        try:
            if not (self._root / path).is_file():
                return False
            with (self._root / path).open("rb") as file:
                head = file.read(2048)
        except OSError:
            return False
        return bool(head) and not (path.endswith(".json") and _OUR_REPORT.search(head))


def _is_the_runners(path: str) -> bool:
    """Whether a file is an eval, an experiment, the config or a holder of keys."""
    experiment = path.startswith("experiments/") and path.endswith(".py") and "/_" not in path
    keys = path.rpartition("/")[2].startswith(".env")
    return experiment or keys or path.endswith("_eval.py") or path == CONFIG_FILE


def _marks(path: str) -> set[str]:
    return {path.rpartition("/")[2], os.path.splitext(path)[1]}


def _language(path: str) -> int | None:
    return next((_LANGUAGE_OF[mark] for mark in _marks(path) if mark in _LANGUAGE_OF), None)


def _text(file: Path) -> str:
    try:
        small = file.is_file() and file.stat().st_size <= MAX_SEARCHED_BYTES
        return file.read_text(errors="replace") if small else ""
    except OSError:
        return ""


@lru_cache(maxsize=10_000)
def _mentions(file: Path, digest: str) -> tuple[set[str], set[str]]:
    """The texts in a file that may name others, and the Python modules that it may import."""
    marks, text = _marks(file.name), _text(file)
    if re.search(r"lock\b", file.name) and file.suffix in (".json", ".yaml", ".lock"):
        return set(), set()
    if marks & (_SCRIPTS | _SETTINGS) or (text.startswith("#!") and not is_code(file.name)):
        words = set(_WORD.findall(text))
        return {word for word in words if "/" in word or "." in word}, words if marks & _SCRIPTS else set()
    if not is_code(file.name):
        return set(), set()
    texts = {*_QUOTED.findall(text), *" ".join(_EMBEDDED.findall(text)).split()}
    try:
        tree = ast.parse(text.removeprefix("\ufeff") if file.suffix == ".py" else "")
    except (SyntaxError, ValueError):
        return texts, set()
    modules = {name for _, name in imported_names(tree)}
    if "import_module" in text or "__import__" in text:
        modules |= texts
        # A name such as f"tools.{name}" may be any module of that package.
        texts |= {each.partition(".{")[0].rstrip(".").replace(".", "/") for each in texts}
    return texts, modules
