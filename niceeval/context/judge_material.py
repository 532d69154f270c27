"""What a judge is shown of a conversation. Stored verdicts are found by this text, so it changes rarely."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any

from niceeval.context import checks
from niceeval.judges.grading import VIEWABLE
from niceeval.model import Attachment, Exchange, UsageError
from niceeval.model.text import repair

MAX_FILE_TEXT = 200_000
"""The most characters of attached files that one question quotes."""

_HISTORY = "Earlier messages, given as context. They are not the agent's work, so do not grade them:"
_NEW_SESSION = "a separate conversation, which shares no messages with the others"

Steps = Iterator[dict[str, Any]]


def as_text(value: Any, name: str = "on=") -> str:
    """Text as it is, and any other value as JSON. Raises UsageError, which names the argument."""
    if isinstance(value, PathLike):
        raise UsageError(f"{name} takes text or JSON, never a path. Read the file, and pass what it holds.")
    try:
        return repair(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=1))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{name} takes text or JSON: {error}.") from None


def prompt_of(turns: list[Exchange]) -> tuple[str, list[Attachment]]:
    """What the agent was asked, with its text files quoted, and the attachments that are not quoted."""
    parts, others, room = [], [], MAX_FILE_TEXT
    sessions = _by_session(turns)
    for number, session in enumerate(sessions, 1):
        if len(sessions) > 1:
            parts.append(f"[Session {number}: {_NEW_SESSION}]")
        for turn in session:
            if history := [message.model_dump(exclude_defaults=True) for message in turn.record.history]:
                parts.append(f"{_HISTORY}\n{as_text(history)}")
            parts.append(turn.record.text)
            for file in turn.attachments:
                if (text := _text_of(file)) is not None and len(text) <= room:
                    room -= len(text)
                    parts.append(f"[Attached file {file.name}]\n{text}\n[End of {file.name}]")
                else:
                    # The digest keeps a verdict on one image from being reused for another.
                    digest = hashlib.sha256(file.data).hexdigest()[:16]
                    parts.append(f"[Attached file {file.name}, {file.mime_type}, sha256 {digest}]")
                    others.append(file)
    return "\n\n".join(parts), others


def work_of(turns: list[Exchange]) -> str:
    """The conversation as JSON, so that the agent's words cannot pass for a tool call or the user's."""
    return as_text(list(_conversation(turns, _work)))


def answers_of(turns: list[Exchange]) -> str:
    """As `work_of`, but with only each turn's last message and structured output. Empty if there are none."""
    answered = any(step for turn in turns for step in _answer(turn))
    return as_text(list(_conversation(turns, _answer))) if answered else ""


def _by_session(turns: list[Exchange]) -> list[list[Exchange]]:
    sessions: dict[str, list[Exchange]] = {}
    for turn in turns:
        sessions.setdefault(turn.record.session, []).append(turn)
    return list(sessions.values())


def _conversation(turns: list[Exchange], steps_of: Callable[[Exchange], Steps]) -> Steps:
    sessions = _by_session([turn for turn in turns if turn.events or not turn.late])
    for number, session in enumerate(sessions, 1):
        if len(sessions) > 1:
            yield {"session": number, "is": _NEW_SESSION}
        for index, turn in enumerate(session):
            if not turn.late and (index or len(sessions) > 1):
                yield {"user": turn.record.text}
            yield from steps_of(turn)


def _work(turn: Exchange) -> Steps:
    for event in turn.events:
        if event.type == "message" and event.role == "assistant" and not event.parent_call_id:
            yield {"assistant": event.text}
        elif event.type == "action.called":
            yield {"tool_call": event.name, "id": event.call_id, "input": event.input}
        elif event.type == "action.result":
            yield {"tool_result": event.status, "id": event.call_id, "output": event.output}
        elif event.type == "input.requested":
            yield {"asked_for_input": event.request.prompt, "action": event.request.action}
    if turn.record.has_data:
        yield {"structured_output": turn.record.data}


def _answer(turn: Exchange) -> Steps:
    yield from ({"assistant": text} for text in checks.replies([turn])[-1:] if text.strip())
    if turn.record.has_data:
        yield {"structured_output": turn.record.data}


def _text_of(file: Attachment) -> str | None:
    """The file's text, or None if it is not UTF-8 text."""
    if file.mime_type in VIEWABLE or b"\0" in file.data:
        return None
    try:
        return file.data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
