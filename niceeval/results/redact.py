"""Turns records into the bytes that are stored: masked, cut to size and valid JSON."""

from __future__ import annotations

from dataclasses import asdict, is_dataclass, replace
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

from niceeval.model import AttemptResult, Evidence
from niceeval.model.base import stored_json
from niceeval.results.layout import EVIDENCE_FILES, artifact_file
from niceeval.results.secrets import Secrets
from niceeval.results.split_secrets import SplitMasker
from niceeval.results.validate import NOT_REPLAYED, count_evidence

MAX_VALUE = 1 << 20

# Fields whose shape is the agent's or the user's, and fields that readers rely on to the letter.
_FREE = frozenset({"input", "output", "data", "value"})
_FREE_OBJECTS = frozenset({"attributes", "flags", "metadata", "metrics", "metricUnits"})
_EXACT = frozenset(
    {"type", "role", "status", "outcome", "severity", "kind", "errorKind", "change", "coverage", "source"}
    | {"format", "experiment", "artifactsDir", "session", "fingerprint", "ending", "evidenceCounts"}
)

R = TypeVar("R", bound=BaseModel)


def redact_attempt(
    result: AttemptResult, evidence: Evidence, secrets: Secrets
) -> tuple[AttemptResult, dict[str, bytes]]:
    """The result as it may be shown, and the files of its folder."""
    files = {}
    if (events := SplitMasker(secrets).mask(evidence.events)) is not evidence.events:
        evidence, result.altered = replace(evidence, events=events), True
    for field, name in EVIDENCE_FILES.items():
        if value := getattr(evidence, field):
            redactor = _Redactor(secrets)
            files[name] = redactor.dump(value, free=field == "manifest")
            result.altered |= redactor.altered and field not in NOT_REPLAYED
    for name, data in evidence.artifacts.items():
        files[artifact_file(secrets.mask(name))] = secrets.mask_bytes(bytes(data))
    result.evidence_counts = count_evidence(evidence) or None
    return redact(result, secrets), files


def redact(record: R, secrets: Secrets) -> R:
    """The record, or a copy of it if something had to be masked, cut or repaired."""
    redactor = _Redactor(secrets, exact=_EXACT | {"id", "evals", "time", "inputs"})
    data = redactor.dump(record)
    return type(record).model_validate_json(data) if redactor.walked else record


def redact_line(kind: str, record: BaseModel, secrets: Secrets) -> bytes:
    """A line of JSON that holds the masked record under the key `kind`."""
    if isinstance(record, AttemptResult):
        data = stored_json(redact(record, secrets))
    else:
        data = _Redactor(secrets).dump([record])[1:-1]  # An item of a list is marked if it was cut.
    return b'{"%b":%b}\n' % (kind.encode(), data)


class _Redactor:
    """Encodes one value as JSON, and notes whether masking or cutting altered it."""

    def __init__(self, secrets: Secrets, exact: frozenset[str] = _EXACT) -> None:
        self._secrets = secrets
        self._exact = exact
        self._cuts = 0
        self.walked = False
        self.altered = False

    def dump(self, value: Any, *, free: bool = False) -> bytes:
        try:
            data = stored_json(value)
            if len(data) <= MAX_VALUE and not self._secrets.may_be_in(data):
                return data
        except PydanticSerializationError:
            pass  # A lone surrogate, which the walk repairs.
        self.walked = True
        if isinstance(value, list) and not free:
            return stored_json([self._item(item) for item in value])
        return stored_json(self._walk(value, free))

    def _item(self, item: Any) -> Any:
        cuts = self._cuts
        plain = self._walk(item, False)
        return plain | {"cut": True} if self._cuts > cuts else plain

    def _walk(self, value: Any, free: bool) -> Any:
        if isinstance(value, str):
            return self._cut(self._mask(value))
        if free and type(value) is int and (masked := self._mask(str(value))) != str(value):
            return masked
        if isinstance(value, BaseModel):
            value = value.model_dump()
        elif is_dataclass(value) and not isinstance(value, type):
            value = asdict(value)
        if isinstance(value, list | tuple):
            return [self._walk(item, free) for item in value]
        if not isinstance(value, dict):
            return value
        if free:
            return {self._mask(str(key)): self._walk(item, True) for key, item in value.items()}
        return {key: self._field(key, item) for key, item in value.items()}

    def _field(self, key: str, value: Any) -> Any:
        if key in self._exact and not _holds_records(value):
            return value
        plain = self._walk(value, key in _FREE or key in _FREE_OBJECTS)
        if key in _FREE and isinstance(plain, dict | list):
            text = stored_json(plain).decode()
            if len(text) > MAX_VALUE:
                return self._cut(text)
        return plain

    def _mask(self, text: str) -> str:
        masked = self._secrets.clean(text)
        self.altered |= masked != text
        return masked

    def _cut(self, text: str) -> str:
        if len(text) <= MAX_VALUE:
            return text
        self._cuts += 1
        self.altered = True
        return f"{text[:MAX_VALUE]}… [cut: {len(text):,} characters in all]"


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
