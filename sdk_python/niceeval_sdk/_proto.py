"""The generated messages, with two slow betterproto2 features that they do not use turned off."""

from typing import Any

import betterproto2

from ._gen.niceeval.protocol import v1 as pb

__all__ = ["MAX_MESSAGE", "PIECE", "REVISION", "pb"]

REVISION = 2
MAX_MESSAGE = 64 << 20
PIECE = 1 << 20


def _default(message: Any, name: str) -> Any:
    # The stock one swaps the process's warning filters for each field: slow, and unsafe beside threads.
    return message._betterproto.default_gen[name]()


for _name in pb.__all__:
    _class = getattr(pb, _name)
    if issubclass(_class, betterproto2.Message):
        _class._get_field_default = _default
        _class._is_pydantic = lambda _: False  # the stock one imports most of pydantic
