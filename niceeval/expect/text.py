"""Points out where two texts differ, when that is hard to see."""

from __future__ import annotations

import unicodedata

from niceeval.model.text import show

_CONTEXT = 30
# A fuzzy search takes time in proportion to the product of the two lengths.
_MAX_SEARCH = 20_000_000


def first_difference(expected: str, actual: str) -> str:
    """Where two texts first differ. It is empty if they are short and plain enough to compare by eye."""
    at = _shared(expected, actual)
    pair = expected[at : at + 1], actual[at : at + 1]
    plain = all(char.isascii() and char.isprintable() for char in pair)
    if expected == actual or (plain and at < _CONTEXT):
        return ""
    place = f"character {at + 1:,}"
    if line := expected.count("\n", 0, at):
        place += f" (line {line + 1:,})"
    found = f"first difference at {place}: expected {_around(expected, at)}, got {_around(actual, at)}"
    if unicodedata.normalize("NFC", expected) == unicodedata.normalize("NFC", actual):
        return (
            f"{found}; only the Unicode normalization differs: {_named(expected, at, 2)} against "
            + _named(actual, at, 2)
        )
    return found if plain else f"{found}; {_named(expected, at)} against {_named(actual, at)}"


def near_miss(part: str, text: str) -> str:
    """How the stretch of `text` that is most like `part` differs from it. Empty if none comes close."""
    from rapidfuzz.fuzz import partial_ratio_alignment

    for form in ("NFC", "NFD"):
        if (other := unicodedata.normalize(form, part)) != part and other in text:
            return first_difference(part, other)
    if len(part) > 2000 or len(part) * len(text) > _MAX_SEARCH:
        start = text.find(part[:_CONTEXT])
    else:
        found = partial_ratio_alignment(part, text, score_cutoff=65)
        start = found.dest_start if found else -1
    if start < 0:
        return ""
    # The alignment may be off by a character or two where one was inserted.
    starts = range(max(start - 2, 0), start + 3)
    closest = max((text[at : at + len(part)] for at in starts), key=lambda s: _shared(part, s))
    difference = first_difference(part, closest)
    return difference and f"the closest text has its {difference}"


def _shared(a: str, b: str) -> int:
    """How many characters two texts have in common at their start."""
    from rapidfuzz.distance import Prefix

    return Prefix.similarity(a, b)


def _around(text: str, at: int) -> str:
    start, end = max(at - _CONTEXT, 0), at + _CONTEXT
    return show(("…" if start else "") + text[start:end] + ("…" if end < len(text) else ""))


def _named(text: str, at: int, most: int = 1) -> str:
    chars = text[at : at + 1] + "".join(filter(unicodedata.combining, text[at + 1 : at + most]))
    names = (f"U+{ord(char):04X} {unicodedata.name(char, ascii(char))}" for char in chars)
    return " + ".join(names) or "the end of the text"
