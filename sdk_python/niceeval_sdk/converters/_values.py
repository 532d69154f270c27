"""Reading the values inside a framework's items, which may be anything."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .._values import ABSENT, dumps

_BLOCK = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
_LONE_END = re.compile(r"^</think>$", re.MULTILINE)


def get(item: Any, *path: str) -> Any:
    """Returns the field at `path` in nested objects or dicts, or None."""
    for name in path:
        item = item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
    return item


def listed(value: Any) -> Iterable[Any]:
    if not isinstance(value, list | tuple | None):
        raise TypeError(f"expected a list, got {type(value).__name__}")
    return value or ()


def plain(value: Any) -> Any:
    """Returns a value as plain JSON data. An object that JSON cannot hold becomes its text."""
    try:
        return value if isinstance(value, str) else json.loads(dumps(value))
    except (TypeError, ValueError):
        return str(value)


def arguments(text: Any) -> Any:
    """A call's input. Arguments that are not JSON stay as the text that the model wrote."""
    if not isinstance(text, str):
        return ABSENT if text is None else plain(text)
    try:
        return json.loads(text or "{}")
    except ValueError:
        return text


def result(output: Any) -> Any:
    """A tool's output. Frameworks turn an object or a list into JSON text, which this undoes."""
    if isinstance(output, str) and output.startswith(("{", "[")):
        return arguments(output)
    return plain(output)


def split_thinking(text: str) -> tuple[str, str]:
    """Splits a reply into its leading `<think>` blocks and the rest. A block with no end takes it all."""
    # Some chat templates put the opening tag in the prompt, so that the reply has only the closing one.
    if (end := _LONE_END.search(text)) and "<think>" not in text[: end.start()]:
        text = f"<think>{text}"
    thoughts, at = [], 0
    while block := _BLOCK.match(text, at):
        thoughts.append(block[1].strip())
        at = block.end()
    return "\n".join(filter(None, thoughts)), text[at:]
