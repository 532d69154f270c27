"""Plays a logged conversation as an attempt's turns."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from niceeval.model import Attachment, AttemptError, Exchange, ModelUsage, Transcript
from niceeval.model.logged import LoggedTurn


class LoggedAgent:
    """Answers each turn as the log says that it was answered."""

    def __init__(self, turns: list[LoggedTurn], transcript: Transcript) -> None:
        self._turns = deque(turns)
        self._transcript = transcript

    async def send(self, turn: Exchange, files: Sequence[Attachment], enough: Callable[[], bool]) -> None:
        try:
            if not self._turns:
                raise AttemptError(
                    "eval", "this session replayed a log. To go on, use t.new_session(history=)."
                )
            logged, record = self._turns.popleft(), turn.record
            for event in logged.events:
                self._transcript.add(
                    event.model_copy(update={"session": record.session, "turn": record.turn}), turn
                )
            usage = [_usage(message) for message in logged.requests]
            record.usage = usage if any(message.get("usage") for message in logged.requests) else []
            record.status = "failed" if logged.failed else "completed"
            if logged.missing:
                record.mark_partial(logged.missing)
        except (TypeError, ValueError) as error:
            raise AttemptError(
                "eval", f"the log's usage of turn {record.turn} makes no sense: {error}"
            ) from None
        finally:
            self._transcript.end_turn(turn)


def _usage(message: dict[str, Any]) -> ModelUsage:
    """What one request used. Where the log does not say, the entry is there and empty."""
    from niceeval_sdk.converters import request_usage

    model = message.get("model") if isinstance(message.get("model"), str) else None
    if message.get("usage_counted_elsewhere"):
        return ModelUsage(model=model, requests=1, input_tokens=0, output_tokens=0, cost_usd=0)
    return ModelUsage(model=model, requests=1, **request_usage(message.get("usage")))
