"""Wire messages as plain data, for cases to match. Unlike the runner's decoding, it forgives nothing."""

import re
from collections.abc import MutableSequence
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from niceeval.model.text import parse_json, show
from niceeval.protocol.v1.events_pb2 import StreamEvent


class Miss(Exception):
    """The adapter broke a rule."""


def plain(message: Message) -> dict[str, Any]:
    """The fields that are set, by their JSON names, with `*_json` parsed and enums in lower case."""
    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        name = field.json_name.removesuffix("Json")
        if _is_map(field):
            fields[name] = dict(value)
        elif isinstance(value, MutableSequence):
            fields[name] = [_value(field, item) for item in value]
        else:
            fields[name] = _value(field, value)
    return fields


def plain_event(event: StreamEvent) -> dict[str, Any]:
    """As in events.json."""
    fields, kind = plain(event), event.WhichOneof("kind")
    if kind is None:
        return fields
    body = fields.pop(StreamEvent.DESCRIPTOR.fields_by_name[kind].json_name)
    return {
        "type": kind.replace("_", "."),
        **fields,
        **({"request": body} if kind == "input_requested" else body),
    }


def _is_map(field: FieldDescriptor) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _value(field: FieldDescriptor, value: Any) -> Any:
    if isinstance(value, Message):
        return plain(value)
    if enum := field.enum_type:
        known = enum.values_by_number.get(value)
        words = len(re.findall("[A-Z]", enum.name))
        return known.name.lower().split("_", words)[-1] if known else value
    if field.name.endswith("_json"):
        try:
            return parse_json(value)
        except ValueError as error:
            raise Miss(
                f"{field.name} must hold one JSON text, but holds {show(value, 80)}: {error}"
            ) from None
    return value
