"""The settings of a judge."""

from __future__ import annotations

from typing import Any, ClassVar

from niceeval.llm import Model


class Judge(Model):
    """The model that scores `t.judge` assertions, as in `Judge("anthropic:claude-sonnet-5-5")`.

    It takes the same options as `Model`, and must be able to call tools.
    """

    role: ClassVar[str] = "judge"

    # Repeated, since type checkers would otherwise make one that takes only keywords.
    def __init__(self, model: str | None = None, **options: Any) -> None:
        super().__init__(model, **options)
