"""YAML, with JSON's types: `no`, `007`, `12:30` and `2024-01-31` are text."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

import yaml

from niceeval.model.text import MAX_NESTING, show
from niceeval.project.datasets.rows import MAX_BYTES, TOO_DEEP, DatasetError, Row, choose_key

MAX_ALIASED_VALUES = 5_000_000

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Once, since merging puts keys beside those that override them.
        if node not in self._checked:
            self._checked.add(node)
            _check_keys(node)
            super().flatten_mapping(node)


for _name, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+][0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def _check_keys(node: yaml.MappingNode) -> None:
    seen: set[Hashable] = set()
    for index, (key, value) in enumerate(node.value):
        if not isinstance(key, yaml.ScalarNode):
            raise DatasetError(_line(key), "a key must be text. Put quotes round text that has {{ or [.")
        if key.tag == _TAG + "merge":
            continue
        if key.value in seen:
            raise DatasetError(_line(key), f"the key {show(key.value, 60)} occurs twice. Is a - missing?")
        seen.add(key.value)
        # The ids 1.1 and 1.10 differ.
        numbered = key.value == "id" and value.tag == _TAG + "float"
        node.value[index] = _as_text(key), _as_text(value) if numbered else value


def _as_text(node: yaml.Node) -> yaml.ScalarNode:
    return yaml.ScalarNode(_TAG + "str", node.value, node.start_mark, node.end_mark)


def read_yaml(text: str, key: str | None = None) -> list[Row]:
    """Reads a list of cases, a mapping that holds one, or documents that are each a case or a list."""
    try:
        _check_size(text)
        documents = [node for node in yaml.compose_all(text, _Loader) if node.tag != _TAG + "null"]
        if len(documents) == 1 and not isinstance(documents[0], yaml.SequenceNode):
            documents = [_list_in(documents[0], key)]
        elif key is not None:
            raise DatasetError(None, "key= names a list inside a mapping, and this file is not one mapping.")
        lists = [node.value if isinstance(node, yaml.SequenceNode) else [node] for node in documents]
        loader = _Loader("")
        return [_row(loader, node) for nodes in lists for node in nodes]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        if "nesting depth" in str(error.problem):  # The parser looks ahead, and has a limit of its own.
            raise DatasetError(mark.line + 1 if mark else 1, TOO_DEEP) from None
        start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f" ({error.context}{start})" if error.context else ""
        cause = f"this is not YAML: {error.problem}{context}."
        raise DatasetError(mark.line + 1 if mark else 1, cause) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise DatasetError(line, f"this is not YAML: {error.reason}. Check the file's encoding=.") from None


def _list_in(node: yaml.Node, key: str | None) -> yaml.Node:
    members = []
    if isinstance(node, yaml.MappingNode):
        _check_keys(node)
        members = node.value
    lists = {name.value: value for name, value in members if isinstance(value, yaml.SequenceNode)}
    likely = [
        name for name, own in lists.items() if any(isinstance(each, yaml.MappingNode) for each in own.value)
    ]
    if not likely and key is None:
        raise DatasetError(_line(node), 'the file must be a list of cases, each after a "- ".')
    return lists[choose_key(key, likely, lists, "list")]


def _row(loader: _Loader, node: yaml.Node) -> Row:
    try:
        return Row(_line(node), loader.construct_document(node))
    except (ValueError, LookupError, AttributeError) as error:  # How PyYAML meets `!!int x` and the like.
        raise DatasetError(_line(node), f"the case that starts here cannot be read: {error}.") from None


def _line(item: yaml.Node | yaml.Event) -> int:
    return item.start_mark.line + 1 if item.start_mark else 1


@dataclass(slots=True)
class _Extent:
    """What a value comes to with its aliases written out."""

    anchor: str | None = None
    values: int = 1
    characters: int = 0
    depth: int = 0

    def add(self, part: _Extent) -> None:
        self.values += part.values
        self.characters += part.characters
        self.depth = max(self.depth, part.depth + 1)


def _check_size(text: str) -> None:
    """Refuses YAML that is too large or deep. It reads events, since building it could overflow the stack."""
    anchors: dict[str | None, _Extent] = {}
    aliased = _Extent()
    enclosing = [_Extent()]
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            enclosing.append(_Extent(event.anchor))
            if len(enclosing) > MAX_NESTING + 2:
                raise DatasetError(_line(event), TOO_DEEP)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            part = enclosing.pop()
        elif isinstance(event, yaml.ScalarEvent):
            part = _Extent(event.anchor, characters=len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise DatasetError(
                    _line(event),
                    f"*{event.anchor} names no anchor that is complete above it. If it is text, quote it.",
                )
            part = anchors[event.anchor]
            aliased.add(part)
            if aliased.values > MAX_ALIASED_VALUES or aliased.characters > MAX_BYTES:
                raise DatasetError(
                    _line(event),
                    f"aliases expand to over {MAX_ALIASED_VALUES:,} values or {MAX_BYTES >> 20} MiB. "
                    "Keep what the cases share in the eval.",
                )
            if len(enclosing) + part.depth > MAX_NESTING + 2:
                raise DatasetError(_line(event), TOO_DEEP)
        else:
            continue
        anchors[part.anchor] = part
        enclosing[-1].add(part)
