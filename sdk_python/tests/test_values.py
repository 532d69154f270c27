"""What an adapter may hand over as a tool's input or output."""

import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from http import HTTPMethod
from pathlib import Path
from types import MappingProxyType

import pytest
from pydantic import BaseModel

from niceeval_sdk._values import dumps


@dataclass
class Line:
    price: Decimal


class Order(BaseModel):
    placed: date


def test_everyday_objects_become_json():
    value = [Line(Decimal("0.10")), Order(placed="2026-01-31"), MappingProxyType({"ids": {2, 1}})]
    value += [HTTPMethod.GET, date(2026, 2, 1), Path("a/b"), b"caf\xc3\xa9\xff", float("nan"), "\ud800"]
    assert json.loads(dumps(value)) == [
        *({"price": "0.10"}, {"placed": "2026-01-31"}, {"ids": [1, 2]}),
        *("GET", "2026-02-01", "a/b", "café\ufffd", "NaN", "\ufffd"),
    ]


def test_anything_else_is_refused_by_its_type():
    with pytest.raises(TypeError, match="a generator cannot be sent as JSON"):
        dumps(n for n in ())
