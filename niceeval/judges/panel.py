"""A run's judges."""

from __future__ import annotations

import asyncio
import importlib
from typing import TYPE_CHECKING

from niceeval.judges.options import Judge, JudgeError, credentials
from niceeval.model import JudgeCall, JudgeQuestion

if TYPE_CHECKING:
    from niceeval.judges.chat import Chat

MAX_MATERIAL = 400_000

NO_JUDGE = 'No judge is set. Add judge=Judge(model="…") to define_config() or define_eval().'


class Judges:
    """Holds one connection pool and one queue for each distinct `Judge`."""

    def __init__(self) -> None:
        self._chats: dict[Judge, Chat] = {}
        self._opening = asyncio.Lock()

    def model_for(self, judge: Judge | None, model: str | None = None) -> str | None:
        return model or (judge.model if judge else None)

    async def ask(self, judge: Judge | None, question: JudgeQuestion, model: str | None = None) -> JudgeCall:
        """Never raises. Without a valid verdict, `score` is None and `error` says why."""
        model = self.model_for(judge, model)
        call = JudgeCall(question=question, model=model)
        try:
            if model is None:
                raise JudgeError(NO_JUDGE)
            _check_size(question)
            await self._grade(await self.chat(judge or Judge(model=model)), model, call)
        except JudgeError as error:
            call.error = str(error)
        except Exception as error:
            call.error = f"The judge could not be asked: {type(error).__name__}: {error}"
        return call

    async def chat(self, judge: Judge) -> Chat:
        """Raises JudgeError if the judge has no key."""
        async with self._opening:
            if judge not in self._chats:
                credentials(judge)
                # On a thread, since loading openai would stall every attempt in flight.
                self._chats[judge] = await asyncio.to_thread(_open, judge)
            return self._chats[judge]

    async def close(self) -> None:
        while self._chats:
            await self._chats.popitem()[1].close()

    async def _grade(self, chat: Chat, model: str, call: JudgeCall) -> None:
        from niceeval.judges.chat import Receipt
        from niceeval.judges.grading import grade

        receipt = Receipt()
        try:
            call.score, call.reasoning = await grade(chat, model, call.question, receipt)
        finally:
            call.raw, call.usage = receipt.raw, receipt.usage


def _open(judge: Judge) -> Chat:
    from niceeval.judges.chat import Chat

    importlib.import_module("niceeval.judges.grading")
    return Chat(judge)


def _check_size(question: JudgeQuestion) -> None:
    """A verdict on part of the material would not be a verdict on the material, so none is cut."""
    size = len(question.prompt) + len(question.material) + len(question.criterion)
    if size > MAX_MATERIAL:
        raise JudgeError(
            f"The material has {size:,} characters, and a judge takes {MAX_MATERIAL:,}. "
            "Pass the part that matters as on=."
        )
