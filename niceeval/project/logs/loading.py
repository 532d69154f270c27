"""`load_conversations`: finds the conversations in a log file."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from niceeval.model import UsageError
from niceeval.model.logged import LoggedConversation
from niceeval.model.text import show
from niceeval.project.datasets.files import DataFile
from niceeval.project.datasets.json_files import read_json, read_values
from niceeval.project.datasets.rows import DatasetError, Row
from niceeval.project.logs.atif import is_trajectory, read_trajectory
from niceeval.project.logs.responses import add_response
from niceeval.project.paths import from_caller

_EXTENSIONS = (".json", ".jsonl", ".ndjson")


def load_conversations(
    path: str | PathLike[str], *, key: str | None = None, encoding: str | None = None
) -> list[LoggedConversation]:
    """Reads logged conversations as cases, for `t.replay(case)` or `t.new_session(history=)`.

    Args:
        path: A .json, .jsonl or .ndjson file, which may be gzipped. It holds OpenAI or Anthropic message
            lists, alone or in records, ATIF trajectories, or OTLP JSON with GenAI or OpenInference spans. Or
            a folder, in which each `trajectory*.json` at any depth is read, with its path as its `id`. A
            relative path starts at the calling file.
        key: The field of each record that holds its messages. It is needed only if several fields do.
        encoding: The file's encoding, if it is not UTF-8.

    Raises:
        UsageError: The file is missing, too large or malformed, or holds no conversation. The message names
            the file and the line.
    """
    if (folder := from_caller(path)).is_dir():
        return _load_trajectories(folder, encoding)
    file = DataFile(path, "load_conversations", _EXTENSIONS)
    with file.named_in_errors():
        text = file.read_text(encoding)
        is_list, rows = read_values(text)
        if rows and all(map(_is_export, rows)):
            from niceeval.project.logs.traces import read_traces

            rows = read_traces(rows)
        elif any(is_trajectory(row.value) for row in rows):
            rows = [read_trajectory(row) for row in rows]
        elif rows and _is_message(rows[0].value):
            rows = [Row(rows[0].line, [row.value for row in rows])]
        elif len(rows) == 1 and not is_list and _holds_records(rows[0].value, key):
            rows = read_json(text, lines=False)
        conversations = [_conversation(row, key) for row in rows]
    if not conversations:
        raise UsageError(f"{file.path} holds no conversations.")
    return conversations


def _load_trajectories(folder: Path, encoding: str | None) -> list[LoggedConversation]:
    conversations = []
    for file in sorted(folder.rglob("trajectory*.json")):
        name = file.relative_to(folder).with_suffix("").as_posix().removesuffix("/trajectory")
        for number, each in enumerate(load_conversations(file, encoding=encoding), 1):
            conversations.append(LoggedConversation(each, id=name if number == 1 else f"{name}-{number}"))
    if not conversations:
        raise UsageError(f"{folder} is a folder with no trajectory*.json in it. Name a file.")
    return conversations


def _is_export(row: Row) -> bool:
    return isinstance(row.value, dict) and bool({"resourceSpans", "resource_spans"} & row.value.keys())


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and "role" in value and bool({"content", "tool_calls"} & value.keys())


def _is_messages(value: object) -> bool:
    return isinstance(value, list) and any(map(_is_message, value))


def _holds_records(value: object, key: str | None) -> bool:
    """Whether an object wraps a list of conversations, and is not one itself."""
    return isinstance(value, dict) and not (
        {key, "messages", "request"} & value.keys() or any(map(_is_messages, value.values()))
    )


def _conversation(row: Row, key: str | None) -> LoggedConversation:
    record = {"messages": row.value} if isinstance(row.value, list) else row.value
    if not isinstance(record, dict):
        raise DatasetError(row.line, f"a conversation is a list of messages, but this is {show(record, 60)}.")
    fields = dict(record)
    for holder in (fields, fields.get("request")):
        _spell_out_input(holder, key)
    request = fields.pop("request") if _is_request(fields.get("request"), key) else fields
    name = key or _messages_key(request, row.line)
    if not isinstance(request.get(name), list):
        raise DatasetError(row.line, f"this record has no list of messages called {name!r}.")
    system = request.pop("system", None) if isinstance(request.get("system"), str | list) else None
    messages = [*([{"role": "system", "content": system}] if system else []), *request.pop(name)]
    response = add_response(messages, fields)
    _add_record_facts(messages, response.get("model") or request.get("model"), response)
    conversation = LoggedConversation({**request, **fields, "messages": messages})
    try:
        conversation.turns  # noqa: B018 - a bad message is best reported with its line
    except UsageError as error:
        raise DatasetError(row.line, f"in the conversation that starts here, {error}") from None
    return conversation


def _spell_out_input(request: object, key: str | None) -> None:
    """Turns a plain `input`, which the Responses API takes for one message of the user's, into a list."""
    if not isinstance(request, dict) or key or any(map(_is_messages, request.values())):
        return
    if isinstance(text := request.get("input"), str):
        request["input"] = [{"role": "user", "content": text}]


def _is_request(value: object, key: str | None) -> bool:
    return isinstance(value, dict) and (key in value if key else any(map(_is_messages, value.values())))


def _messages_key(record: dict[str, Any], line: int) -> str:
    likely = ["messages"] if "messages" in record else [name for name in record if _is_messages(record[name])]
    if set(likely) == {"input", "output"} and record.get("object") == "response":
        return "input"
    if not likely:
        raise DatasetError(line, "this record has no list of messages, each with a role and content.")
    if len(likely) > 1:
        names = " or ".join(show(name, 60) for name in likely)
        raise DatasetError(
            line, f"the messages could be in {names}. Say which, as in key={show(likely[0], 60)}."
        )
    return likely[0]


def _add_record_facts(messages: list[Any], model: object, response: dict[str, Any]) -> None:
    """Gives the messages the record's model, and the last its usage, which may cover no other request."""
    written = [
        each
        for each in messages
        if isinstance(each, dict) and (each.get("role") == "assistant" or each.get("type") == "function_call")
    ]
    for message in written if isinstance(model, str) else ():
        message.setdefault("model", model)
    if written and response.get("usage") and not any(each.get("usage") for each in written):
        written[-1]["usage"] = response["usage"]
    if written and not written[-1].get("finish_reason") and response.get("status") == "incomplete":
        written[-1]["missing"] = "the response is incomplete"
