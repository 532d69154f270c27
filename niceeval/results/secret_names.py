"""Finds the secrets among variables, flags and command lines, by their names and by their place in a URL."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from niceeval.model.text import parse_json

URL_PASSWORD = re.compile(r"""(://[^\s/:?#"'\\<>]{0,256}:)([^\s/?#"\\]{1,512})(?=@[\w\[])""")
"""A URL up to its password, and the password."""

# These match a name in upper case, with `_` between its words.
_SECRET_NAME = re.compile(
    r"(^|_)(KEYS?|CREDENTIALS?|CREDS|AUTHORIZATION)(_|$)"
    r"|(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|(API|ACCESS|SECRET|PRIVATE|AUTH)KEY)S?\d*(_|$)"
    r"|((^|_|SSH|DB|PG)PASS|_PWD?|_PAT|(^|_)(AUTH(_HEADER)?|COOKIE|JWT|BEARER))$"
)
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|ENV|NAME|TYPE|MODE|METHOD|FORMAT|FIELD|LIMIT|BUDGET|COUNT|LENGTH|TTL)$"
    r"|_(MODEL|PROVIDER|ALGORITHM|ENCODING|REGION|VERSION|SCOPE|STRATEGY|COLUMN)$"
    r"|(^|_)(MAX|MIN|NUM)_(\w+_)?TOKENS$|^NICEEVAL_TLS_"
)
# A secret or a setting, depending on the value: PRIMARY_KEY is a column, and also a key to Azure.
_AMBIGUOUS_NAME = re.compile(
    r"^(KEY|PASS)$|(^|_)(KEYS|TOKENS|AUTH|HEADER|COOKIE|(FIRST|SECOND|FINAL|REVIEW)_PASS)$"
    r"|(^|_)(SORT|CACHE|PARTITION|PRIMARY|FOREIGN|GROUP|ROUTING|ANSWER|INPUT|OUTPUT|MEMORY|PROMPT)_KEY$"
    r"|(^|_)(STOP|START|END|EOS|BOS|PAD|SEP|UNK|MASK)_TOKEN$"
)
_WORDS = re.compile(r"[\W_]*(([A-Z]?[a-z]{1,14}|[A-Z]{1,14})([\W_]+|$)){1,6}|[a-z]+([A-Z][a-z]{2,}){1,3}")
# Defaults and placeholders, which hide nothing and are common in ordinary text.
_PLACEHOLDER = re.compile(
    r"(my|your|the)?[-_]?(pass(word|wd)?|pwd?|secret|token|(api[-_]?)?key)([-_]here)?|postgres(ql)?|mysql|redis"
    r"|root|admin|guest|user(name)?|test(ing)?|example|change[-_]?me|placeholder|not[-_ ]?(needed|used|set)"
    r"|required|optional|disabled|undefined|anything|x+|\*+|\.+|\$\{\w+\}|(?-i:\$[A-Z_]+)|%s"
    r"|\{+ ?[\w.]+ ?\}+|<[\w -]+>|\[[\w -]+\]",
    re.IGNORECASE,
)
# Wider than URL_PASSWORD, since people write "/" and "#" in a password without escaping them.
_USER_INFO = re.compile(r"://([^\s/:@]{0,256})(?::(?!\d+[/?,])((?:(?!://)\S){1,512}))?@(?=[\w\[/])")
_PAIR = re.compile(r"(?<![\w.-])([\w.-]{1,64})=((?:(?:Bearer|Basic) )?[^\s&;,]+)")
_BEARER = re.compile(r"\bBearer +([\w.~+/=-]+)")
_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.IGNORECASE)


def secrets_in(settings: Mapping[str, object]) -> list[str]:
    """The secrets among environment variables, or among flags at any depth.

    They are the values that are named like credentials, and the passwords and keys inside other values:
    in a URL, a connection string or JSON. A value that is likely to be an ordinary word is left out.
    """
    return [secret for name, value in settings.items() for secret in _find(name, value)]


def secrets_in_command(argv: Sequence[str]) -> list[str]:
    """The secrets on a command line, as in `--api-key VALUE`, `--token=VALUE` or a URL."""
    options = [(name, value) for name, value in pairwise(argv) if name[:1] == "-" != value[:1]]
    pairs = [*((name, value) for name, value in options if "=" not in name), *(("", word) for word in argv)]
    return [secret for name, value in pairs for secret in _find(name, value)]


def secrets_in_dotenv(path: Path) -> list[str]:
    """The secrets in a `.env` file, also those that the environment or a later line overrides."""
    from dotenv.parser import parse_stream

    if not path.is_file():
        return []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return [secret for line in parse_stream(file) for secret in _find(line.key or "", line.value)]


def is_placeholder(value: str) -> bool:
    """Whether a value only stands where a secret would, as `password` and `${DB_PASSWORD}` do."""
    return bool(_PLACEHOLDER.fullmatch(value))


def _find(name: str, value: object, below_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _find(key, item, _is_secret_name(_words(name), below_secret))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find(name, item, below_secret)
    elif isinstance(value, str) or type(value) is int:
        yield from _by_name(name, str(value), below_secret)
        yield from _inside(name, str(value).strip(), below_secret)


def _words(name: object) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", str(name)).strip("_").upper()


def _is_secret_name(words: str, below_secret: bool = False) -> bool:
    return bool(below_secret or _SECRET_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)


def _by_name(name: str, value: str, below_secret: bool = False) -> Iterator[str]:
    words = _words(name)
    if _is_secret_name(words, below_secret):
        ambiguous = not _is_secret_name(words) or _AMBIGUOUS_NAME.search(words)
        if not (ambiguous and len(value) <= 40 and _WORDS.fullmatch(value)):
            listed = value.split(",") if words.endswith("S") and not value.startswith(("{", "[")) else []
            yield from filter(_is_distinctive, dict.fromkeys([value, _SCHEME.sub("", value), *listed]))


def _inside(name: str, text: str, below_secret: bool) -> Iterator[str]:
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            yield from _find(name, parse_json(text), below_secret)
            return
    for user, password in _USER_INFO.findall(text):
        if not password and len(user) >= 20 and not _WORDS.fullmatch(user):
            yield user  # A token in place of the name, as Git hosts and Sentry take it.
        if password != user:
            yield from filter(_is_distinctive, {password, unquote(password)})
    for token in _BEARER.findall(text):
        yield from _by_name("AUTH", token)
    for key, value in _PAIR.findall(text.replace("?", " ")):
        for form in {value, unquote(value)}:
            yield from _by_name(key, form.strip("\"'"))


def _is_distinctive(value: str) -> bool:
    """Whether a value can be masked wherever it appears, without masking ordinary text."""
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= (6 if mixed else 8) and not is_placeholder(value)
