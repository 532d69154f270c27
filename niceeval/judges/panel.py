"""A run's judges."""

from __future__ import annotations

from niceeval.judges.grading import grade
from niceeval.judges.options import Judge
from niceeval.llm import ModelError, Models, Receipt
from niceeval.model import JudgeCall, JudgeQuestion

MAX_MATERIAL = 400_000

NO_JUDGE = 'No judge is set. Add judge=Judge(model="…") to define_config() or define_eval().'


class Judges:
    """Asks judges through `models`, or through a pool of its own."""

    def __init__(self, models: Models | None = None) -> None:
        self._models = models or Models()

    def model_for(self, judge: Judge | None, model: str | None = None) -> str | None:
        """The name of the model that `ask` would ask, or None if there is none."""
        return model or (judge.model if judge else None)

    async def ask(self, judge: Judge | None, question: JudgeQuestion, model: str | None = None) -> JudgeCall:
        """Never raises. Without a valid verdict, `score` is None and `error` says why."""
        name, receipt = self.model_for(judge, model), Receipt()
        call = JudgeCall(question=question, model=name, settings=judge.settings_digest() if judge else "")
        try:
            if name is None:
                raise ModelError("setup", NO_JUDGE)
            _check_size(question)
            await grade(self._models, judge or Judge(name), model, call, receipt)
        except ModelError as error:
            call.error = str(error)
        except Exception as error:
            call.error = f"The judge could not be asked: {type(error).__name__}: {error}"
        call.raw, call.usage = receipt.raw, receipt.usage
        return call

    def has_answered(
        self, call: JudgeCall, judge: Judge | None, question: JudgeQuestion, model: str | None = None
    ) -> bool:
        """Whether a stored `call` has the verdict that `ask` would get: same question, model and settings."""
        settings = judge.settings_digest() if judge else ""
        same_judge = (call.model, call.settings) == (self.model_for(judge, model), settings)
        return call.score is not None and same_judge and call.question.model_dump() == question.model_dump()

    async def close(self) -> None:
        """Closes the pool's connections."""
        await self._models.close()


def _check_size(question: JudgeQuestion) -> None:
    """A verdict on part of the material would not be a verdict on the material, so none is cut."""
    size = len(question.prompt) + len(question.material) + len(question.criterion)
    if size > MAX_MATERIAL:
        raise ModelError(
            "setup",
            f"The material has {size:,} characters, and a judge takes {MAX_MATERIAL:,}. "
            "Pass the part that matters as on=.",
        )
