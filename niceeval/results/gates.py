"""Reads gates, such as `cost<=+20%`: bounds on how much a figure may change from A to B."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from niceeval.model import UsageError
from niceeval.model.text import show

_BOUND = re.compile(r"([+-]?)\s*(\$?)((?:[0-9]{1,30}(?:\.[0-9]*)?|\.[0-9]+)(?:e-[0-9]+)?)\s*(%|ms|s|)")


@dataclass(frozen=True, slots=True)
class Gate:
    """A bound on B's mean minus A's."""

    text: str
    name: str
    at_least: bool
    """The change must be at least `bound`. Otherwise it must be at most that."""
    bound: float
    relative: bool
    """`bound` is a share of A's mean."""


def parse_gates(texts: str | Sequence[str]) -> list[Gate]:
    """Reads gates. Of two with the same name, direction and kind of bound, the later counts.

    Raises UsageError for a malformed one.
    """
    gates = map(_parse, [texts] if isinstance(texts, str) else texts)
    return list({(gate.name, gate.at_least, gate.relative): gate for gate in gates}.values())


def _parse(text: str) -> Gate:
    place, shown = max(text.rfind(">="), text.rfind("<=")), show(text, 200)
    name, sign_of = text[:place].strip(), text[place : place + 2]
    if place < 0 or not name or not (found := _BOUND.fullmatch(text[place + 2 :].strip())):
        raise UsageError(
            f"The gate {shown} is not a name, >= or <=, and a change. Write one such as "
            "'faithfulness>=-0.05' or 'cost<=+20%', in quotes, so that the shell leaves > and < alone."
        )
    sign, dollar, digits, unit = found.groups()
    if not sign and float(digits):
        advice = f"{name}{sign_of}{'-' if sign_of == '>=' else '+'}{dollar}{digits}{unit}"
        raise UsageError(
            f"The gate {shown} needs a sign, as in {show(advice, 200)}: it bounds the change from A to B."
        )
    if (unit in ("s", "ms") and name != "time") or (dollar and (unit or not name.endswith("cost"))):
        raise UsageError(
            f"The gate {shown} has the wrong unit. Only time takes s or ms, and only a cost takes $."
        )
    bound = float(sign + digits) / {"%": 100, "ms": 1000}.get(unit, 1)
    return Gate(f"{name}{sign_of}{sign}{dollar}{digits}{unit}", name, sign_of == ">=", bound, unit == "%")
