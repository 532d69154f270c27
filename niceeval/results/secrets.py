"""Knows the run's secrets, and masks them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping

from niceeval.model.text import repair

MASK = "[masked]"
MIN_LENGTH = 4
# An adapter may make a secret for each attempt, so only the latest are held against other attempts.
MAX_REMEMBERED = 256

_SECRET_NAME = re.compile(r"(^|_)((API_?)?KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_NOT_THE_SECRET = re.compile(r"_(FILE|PATH|DIR|ENV|NAME)$|^NICEEVAL_TLS_", re.IGNORECASE)
_STUB = 8


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    """Values of variables that are named like credentials. A short one is too likely to be a word."""
    return [
        value
        for name, value in environment.items()
        if len(value) >= 8 and _SECRET_NAME.search(name) and not _NOT_THE_SECRET.search(name)
    ]


class Secrets:
    """The values that must not be stored or shown, and the means to mask them."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._kept: dict[str, bytes] = {}
        self._recent: dict[str, bytes] = {}
        self.add_for_run(values)

    def add_for_run(self, values: Iterable[str]) -> None:
        """Adds secrets for the whole run."""
        self._kept.update(_spellings(values))

    def add_for_attempt(self, values: Iterable[str]) -> None:
        """Adds an attempt's secrets, which may push out the oldest of other attempts."""
        fresh = _spellings(values)
        if fresh:
            older = [item for item in self._recent.items() if item[0] not in fresh]
            self._recent = dict(older[-MAX_REMEMBERED:]) | fresh

    def may_be_in(self, data: bytes) -> bool:
        """Whether JSON might hold a secret. This quick test spares most attempts the walk that masks."""
        return any(start in data for start in (*self._kept.values(), *self._recent.values()))

    def mask(self, text: str) -> str:
        for secret in self._longest_first():
            if secret[:_STUB] in text:
                text = _mask_stubs(text.replace(secret, MASK), secret)
        return text

    def clean(self, text: str) -> str:
        """The text with its secrets masked, as valid Unicode."""
        return self.mask(repair(text))

    def mask_bytes(self, data: bytes) -> bytes:
        for secret in self._longest_first():
            data = data.replace(secret.encode(errors="replace"), MASK.encode())
        return data

    def _longest_first(self) -> list[str]:
        return sorted([*self._kept, *self._recent], key=len, reverse=True)


def _spellings(values: Iterable[str]) -> dict[str, bytes]:
    """Each secret as it is and as it is quoted, with how its start looks inside JSON."""
    forms = (
        form
        for value in map(str.strip, values)
        if len(value) >= MIN_LENGTH
        for form in (value, json.dumps(value)[1:-1], _quoted(value), repr(value)[1:-1])
    )
    return {form: _quoted(form[:_STUB]).encode(errors="replace") for form in forms}


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _mask_stubs(text: str, secret: str) -> str:
    """Masks the start of a secret that was shortened before it could be masked whole."""
    *heads, last = text.split("…")
    for index, head in enumerate(heads):
        start = head.rfind(secret[:_STUB], max(0, len(head) - len(secret)))
        if start >= 0 and secret.startswith(head[start:]):
            heads[index] = head[:start] + MASK
    return "…".join([*heads, last])
