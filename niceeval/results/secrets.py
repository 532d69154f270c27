"""Knows the run's secrets, and masks them."""

from __future__ import annotations

import html
import json
import re
import shlex
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from niceeval.model.text import repair
from niceeval.results.secret_names import URL_PASSWORD, is_placeholder
from niceeval.results.secret_names import secrets_in as secrets_in

MASK = "[masked]"
MIN_LENGTH = 4
# An adapter may make a secret for each attempt, so only the latest are held against other attempts.
MAX_REMEMBERED = 256

# The shortest piece of a secret that is masked by itself, and the shortest end of one beside a cut.
_PIECE = 8
_STUB = 4
_CUT = "…"
# What all keys of a kind share, and the layout of JSON, whose secrets are found by their names.
_COMMON_LINE = re.compile(r'-----(BEGIN|END) [A-Z0-9 ]+-----|"\w+": ([\[{]|"?[a-z_]*"?,?)')
# What the usual URL encoders leave as it is: Python's, encodeURIComponent, encodeURI and Go's for a path.
_URL_SAFE = ("", "/", "!*'()", "!*'();/?:@&=+$,#", "$&+=:@")


class Secrets:
    """The values that must not be stored or shown, and the means to mask them.

    The password in any URL is masked too, unless it is a placeholder.
    """

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._kept: dict[str, bytes] = {}
        self._recent: dict[str, bytes] = {}
        self._added: set[str] = set()
        self._longest_first: list[str] = []
        self._starts: set[bytes] = set()
        self.revision = 0
        """Grows whenever a secret is added that was not known."""
        self.add_for_run(values)

    def add_for_run(self, values: Iterable[str]) -> None:
        """Adds secrets for the whole run."""
        if fresh := set(values) - self._added:
            self._added |= fresh
            self._kept.update(_spellings(fresh))
            self.revision += 1
            self._sort()

    def add_for_attempt(self, values: Iterable[str]) -> None:
        """Adds an attempt's secrets, which may push out the oldest of other attempts."""
        if fresh := _spellings(set(values)):
            self.revision += not fresh.keys() <= self._recent.keys()
            older = [item for item in self._recent.items() if item[0] not in fresh]
            self._recent = dict(older[-MAX_REMEMBERED:]) | fresh
            self._sort()

    def may_be_in(self, data: bytes) -> bool:
        """Whether JSON might hold a secret. This quick test spares most attempts the walk that masks."""
        if any(map(data.__contains__, self._starts)):
            return True
        if b"://" not in data and _CUT.encode() not in data:
            return False
        text = data.decode()
        return self._mask_pieces(_mask_urls(text)) != text

    @property
    def longest(self) -> int:
        """The length of the longest spelling of any secret, and at least 1."""
        return len(self._longest_first[0]) if self._longest_first else 1

    def spans(self, text: str, *, open_ended: bool = False) -> Iterator[tuple[int, int]]:
        """Yields where each secret starts and ends. If `open_ended`, so for a start that ends the text."""
        for secret in self._longest_first:
            start = text.find(secret)
            while start >= 0:
                yield start, start + len(secret)
                start = text.find(secret, start + len(secret))
        if open_ended and (size := _overlap([text], self._longest_first)):
            yield len(text) - size, len(text)

    def mask(self, text: str) -> str:
        for secret in self._longest_first:
            text = text.replace(secret, MASK)
        return self._mask_pieces(_mask_urls(text))

    def clean(self, text: str) -> str:
        """The text with its secrets masked, as valid Unicode."""
        return self.mask(repair(text))

    def mask_bytes(self, data: bytes) -> bytes:
        """Masks a file of any kind. In JSON, a secret is quoted once more than in the text that held it."""
        for secret in self._longest_first:
            for form in {secret, _quoted(secret)}:
                data = data.replace(form.encode(errors="replace"), MASK.encode())
        return _mask_urls(data.decode("latin-1")).encode("latin-1") if b"://" in data else data

    def _sort(self) -> None:
        self._longest_first = sorted([*self._kept, *self._recent], key=len, reverse=True)
        self._starts = {*self._kept.values(), *self._recent.values()}

    def _mask_pieces(self, text: str) -> str:
        """Masks what is left of a secret in text that was shortened before it could be masked whole."""
        if _CUT not in text:
            return text
        every, parts = "\0".join(self._longest_first), text.split(_CUT)
        for index, part in enumerate(parts):
            after_cut, before_cut = index > 0, index < len(parts) - 1
            if len(part) < _STUB:
                continue
            if after_cut and before_cut and len(part) >= _PIECE and part in every:
                part = MASK
            if after_cut and part[:_STUB] in every and (size := _overlap(self._longest_first, [part])):
                part = MASK + part[size:]
            if before_cut and part[-_STUB:] in every and (size := _overlap([part], self._longest_first)):
                part = part[:-size] + MASK
            parts[index] = part
        return _CUT.join(parts)


def _overlap(lefts: list[str], rights: list[str]) -> int:
    """The length of the longest piece that ends one of `lefts` and starts one of `rights`, or 0."""
    longest = 0
    for left in lefts:
        for right in rights:
            start = left.find(right[:_STUB], max(0, len(left) - len(right)))
            while start >= 0 and not right.startswith(left[start:]):
                start = left.find(right[:_STUB], start + 1)
            if start >= 0 and len(left) - start >= _STUB and any(map(str.isalnum, left[start:])):
                longest = max(longest, len(left) - start)
    return longest


def _mask_urls(text: str) -> str:
    if "://" not in text:
        return text
    return URL_PASSWORD.sub(lambda url: url[0] if is_placeholder(url[2]) else url[1] + MASK, text)


def _spellings(values: Iterable[str]) -> dict[str, bytes]:
    """Each way in which a secret may be written, with how its start looks inside JSON."""
    secrets = (value for value in map(str.strip, values) if len(value) >= MIN_LENGTH)
    forms = (form for secret in secrets for part in _parts(secret) for form in _escaped(part))
    return {form: _quoted(form[:_PIECE]).encode(errors="replace") for form in forms}


def _parts(secret: str) -> Iterator[str]:
    """The secret and its lines, which a patch, a log or a numbered listing sets apart."""
    yield secret
    if len(lines := secret.splitlines()) > 1:
        yield from (between.join(lines) for between in ("\n", "\r\n", "\n+", "\n-", "\n "))
        stripped = map(str.strip, lines)
        yield from (line for line in stripped if len(line) >= _PIECE and not _COMMON_LINE.fullmatch(line))


def _escaped(text: str) -> set[str]:
    """The text as it is, and as JSON, Python, a shell, HTML and URLs escape it."""
    data = text.encode(errors="replace")
    in_urls = {quote_plus(data), quote(quote(data, ""), ""), *(quote(data, safe) for safe in _URL_SAFE)}
    in_urls |= {re.sub("%[0-9A-F]{2}", lambda code: code[0].lower(), form) for form in in_urls}
    in_json = json.dumps(text)[1:-1]
    quoted = {in_json, in_json.replace("/", "\\/"), _quoted(text), repr(text)[1:-1], repr(data)[2:-1]}
    in_shell = shlex.quote(text)[1:-1] if "'" in text else text
    # Bytes that an eval reads from its sandbox are stored as Latin-1.
    return {text, in_shell, html.escape(text), data.decode("latin-1"), *quoted, *in_urls}


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
