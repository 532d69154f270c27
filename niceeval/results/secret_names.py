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
    r"|((^|_|SSH|DB|PG)PASS|_PWD?|_PAT|(^|_)(AUTH(_HEADER)?|COOKIE|JWT|BEARER|WEBHOOK(_URL)?))$"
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
_HEADER = re.compile(r"([\w-]{1,64}): *(\S.*)")
# As in MODEL_KEY, this word alone may name a setting.
_BARE_KEY = re.compile(r"(?<!API)(?<!ACCESS)(?<!SECRET)(?<!PRIVATE)(?<!AUTH)_KEYS?(_|$)|^KEYS?(_|$)")
_RANDOM = re.compile(r"^sk-|(?=[A-Za-z]*\d)[A-Za-z\d]{16}")
_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.IGNORECASE)


def secrets_in(settings: Mapping[str, object]) -> list[str]:
    """The secrets among environment variables, or among flags at any depth.

    They are the values that are named like credentials, and the passwords and keys inside other values:
    in a URL, a connection string or JSON. A value that is likely to be an ordinary word is left out.
    """
    return [secret for name, value in settings.items() for secret in _find(name, value)]


def secrets_in_command(argv: Sequence[str]) -> list[str]:
    """The secrets on a command line, as in `--api-key VALUE`, `--token=VALUE` or a URL."""
    return list(_find("", list(argv)))


def is_credential(name: str, value: str) -> bool:
    """Whether a variable only grants access, so that a new value changes no result.

    Masking errs towards a secret. This errs towards a setting, such as `MODEL_KEY=gpt-4o-mini`.
    """
    words = _words(name)
    doubtful = _AMBIGUOUS_NAME.search(words) or _BARE_KEY.search(words)
    return value in _by_name(name, value) and bool(not doubtful or _RANDOM.search(value))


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
        if isinstance(label := value.get("name"), str) and isinstance(value.get("value"), str):
            yield from _find(label, value["value"])
        for key, item in value.items():
            yield from _find(key, item, _is_secret_name(_words(name), below_secret))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find(name, item, below_secret)
        for key, item in _named_items(value):
            yield from _find(key, item)
    elif isinstance(value, str) or type(value) is int:
        yield from _by_name(name, str(value), below_secret)
        yield from _inside(name, str(value).strip(), below_secret)


def _named_items(items: Sequence[object]) -> Iterator[tuple[str, str]]:
    """The names and values in a list: a command's options, or a pair such as a header."""
    for name, value in pairwise(items):
        if isinstance(name, str) and isinstance(value, str) and value[:1] != "-" and "=" not in name:
            pair = len(items) == 2 and re.fullmatch(r"[\w-]+", name) and not _WORDS.fullmatch(value)
            if pair or name[:1] == "-":
                yield name, value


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
            if words.endswith(("AUTH", "CREDS", "CREDENTIALS")) and re.fullmatch(r"[\w.@-]+:[^\s/]+", value):
                listed.append(value.partition(":")[2])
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
    if (header := _HEADER.fullmatch(text)) and " " not in _SCHEME.sub("", header[2]).replace("; ", ";"):
        name = header[1]
        yield from _by_name(name, header[2])
    # A cookie or a header may hold a key under any name.
    any_name = _words(name).endswith(("COOKIE", "HEADERS"))
    for key, value in _PAIR.findall(text.replace("?", " ")):
        for form in {value, unquote(value)}:
            yield from _by_name(key, form.strip("\"'"), any_name and bool(_RANDOM.search(form)))


def _is_distinctive(value: str) -> bool:
    """Whether a value can be masked wherever it appears, without masking ordinary text."""
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= (6 if mixed else 8) and not is_placeholder(value)
