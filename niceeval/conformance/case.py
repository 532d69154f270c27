"""The cases, which are data in `cases/`. docs/conformance.md describes their form."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, model_validator

from niceeval.model.base import Options

FOLDER = Path(__file__).parent / "cases"
SCRIPTED = ("events", "turns", "sessions", "lifecycle", "sandbox", "gateway", "revisions")

Need = Literal["launch", "token", "limit", "patience", "revision_2", "history"]


class Step(Options):
    action: str
    arguments: dict[str, Any]
    expect: dict[str, Any] = Field(default_factory=dict)
    until: dict[str, Any] = Field(default_factory=dict)
    within: float = 0


class Case(Options):
    name: str
    rule: str
    steps: list[Step]
    advice: bool = False
    needs: list[Need] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    fresh: bool = False

    @model_validator(mode="before")
    @classmethod
    def _name_the_actions(cls, case: dict[str, Any]) -> dict[str, Any]:
        """A step is written with its action as the first key."""
        steps = []
        for step in case["steps"]:
            (action, arguments), *rest = step.items()
            steps.append({"action": action, "arguments": arguments, **dict(rest)})
        return {**case, "steps": steps}


def load_cases(*, scripted: bool) -> list[Case]:
    """What every adapter must do, and then what an SDK's scripted agent must."""
    return [
        Case.model_validate(case)
        for name in ("general", *(SCRIPTED if scripted else ()))
        for case in yaml.safe_load((FOLDER / f"{name}.yaml").read_text(encoding="utf-8"))
    ]
