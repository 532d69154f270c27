"""Compares what a step saw with what its case expects."""

from typing import Any

from niceeval.model.text import show

ABSENT = "$absent"


def expand(value: Any) -> Any:
    """Writes out each `{$repeat: [text, times]}`."""
    match value:
        case {"$repeat": [text, times]}:
            return text * times
        case dict():
            return {key: expand(item) for key, item in value.items()}
        case list():
            return [expand(item) for item in value]
    return value


def difference(wanted: Any, seen: Any, path: str = "") -> str | None:
    """The first place where they differ, in words. A mapping need only have the keys wanted."""
    match wanted:
        case {"$either": choices}:
            same = any(difference(choice, seen) is None for choice in choices)
        case {"$contains": part}:
            same = isinstance(seen, str | list) and seen != ABSENT and part in seen
        case {"$length": length}:
            same = isinstance(seen, str | list) and seen != ABSENT and len(seen) == length
        case dict() if wanted and isinstance(seen, dict):
            found = (difference(wanted[key], seen.get(key, ABSENT), f"{path}.{key}") for key in wanted)
            return next(filter(None, found), None)
        case list() if isinstance(seen, list) and len(seen) == len(wanted):
            found = (difference(item, seen[index], f"{path}[{index}]") for index, item in enumerate(wanted))
            return next(filter(None, found), None)
        case _:
            same = wanted == seen and isinstance(wanted, bool) == isinstance(seen, bool)
    if same:
        return None
    return f"{path.lstrip('.')}: expected {_words(wanted)}, got {_words(seen)}"


def _words(value: Any) -> str:
    match value:
        case "$absent":
            return "nothing"
        case {"$either": list(choices)}:
            return " or ".join(map(_words, choices))
        case {"$contains": ""}:
            return "some text"
        case {"$contains": part}:
            return f"something with {_words(part)} in it"
        case {"$length": length}:
            return f"a length of {length}"
        case str() | list() if len(value) > 200:
            return f"{show(value[:20], 200)}… of length {len(value)}"
    return show(value, 300)
