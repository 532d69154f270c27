"""Which evals a word on the command line means, and seeded samples of evals."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from niceeval.model import Settings, UsageError
from niceeval.model.sampling import drawn_order
from niceeval.project import Eval, Suite
from niceeval.project.discovery import under
from niceeval.project.walking import walk


def selects(word: str, item: Eval) -> bool:
    """Whether a word means this eval: as the start of its id, a glob, or its file's path from the root."""
    if under(word, item.id):
        return True
    if word.startswith("evals/") and _matches(word, item.file):
        return True
    return is_glob(word) and _matches(word, item.id)


def is_glob(word: str) -> bool:
    return any(mark in word for mark in "*?[")


def sample(evals: list[Eval], limit: int | None, seed: int) -> list[Eval]:
    """At most `limit` evals, in their order. A larger sample with the same seed holds the smaller one."""
    if limit is None:
        return evals
    chosen = set(drawn_order((item.id for item in evals), seed)[:limit])
    return [item for item in evals if item.id in chosen]


def spell_out(suite: Suite, settings: Settings) -> Settings:
    """The settings with paths and globs of experiments as ids, and with evals' paths from the suite's root.

    Words in the experiments' place that name only evals are taken as evals, of every experiment.
    """
    folder = suite.root / "experiments"
    files = [path.removesuffix(".py") for path in walk(folder, hidden=False) if path.endswith(".py")]
    evals = [_from_root(suite.root, word, "evals") for word in settings.evals]
    named = {word: _experiments_named(suite, word, files) for word in settings.experiments}
    if named and not any(named.values()):
        words = [_from_root(suite.root, word, "evals") for word in named]
        if all(any(selects(word, item) for item in suite.evals.values()) for word in words):
            return settings.model_copy(update={"experiments": [], "evals": [*words, *evals]})
    for word, ids in named.items():
        if not ids and (is_glob(word) or word.endswith(".py")):
            raise UsageError(f"No experiment or eval matches {word!r}. `niceeval list` shows them.")
    experiments = [name for word, ids in named.items() for name in ids or [word]]
    return settings.model_copy(update={"experiments": experiments, "evals": evals})


def _experiments_named(suite: Suite, word: str, files: Iterable[str]) -> Sequence[str]:
    if (path := _from_root(suite.root, word, "experiments")).startswith("experiments/") and (
        suite.root / path
    ).exists():
        word = path.removeprefix("experiments/").removesuffix(".py")
    if any(under(word, name) or under(name, word) for name in files) and not is_glob(word):
        return [word]
    return [name for name in suite.experiments() if _matches(word, name)] if is_glob(word) else []


def _from_root(root: Path, word: str, home: str) -> str:
    """A path below `home`, typed from any folder, as a path from the root. Other words stay as they are."""
    path, _, function = word.partition("::")
    looks_like_a_path = path.endswith(".py") or path.startswith((".", "/")) or home in path.split("/")
    for start in (Path.cwd(), root) if looks_like_a_path else ():
        place = Path(os.path.abspath(start / path))
        found = (os.path.relpath(each, root) for each in (place, place.resolve()) if each.exists())
        if relative := next((each for each in found if under(home, each)), None):
            if function:
                return f"{relative.removeprefix('evals/').removesuffix('_eval.py')}/{function}"
            return f"{home}/" if relative == home else relative
    return word


def _matches(pattern: str, name: str) -> bool:
    pattern = pattern.rstrip("/")
    return under(pattern, name) or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")
