"""Scripts: functions from a conversation to the next reply, and rules that make one."""

import dataclasses
import json
import re
import runpy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from niceeval.testing.conversation import Conversation
from niceeval.testing.replies import STRICT, Reply


@dataclass(frozen=True, config=STRICT)
class Rule:
    """A rule of a script, which answers the prompts in which the regular expression `when` is found.

    `replies` has one reply for each request of the turn. A rule without `when` answers all other prompts.
    In a reply's text, `{output}` stands for the output of the calls before it.
    """

    when: str = ""
    replies: Sequence[Reply | str] = Field(default=(), min_length=1, validate_default=True)
    seen: str = ""
    """A pattern that must also be somewhere in the conversation or the system prompt."""

    def __post_init__(self) -> None:
        for pattern in (self.when, self.seen):
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


Answer = Callable[[Conversation], Reply | str]
Script = Answer | Sequence[Rule | Mapping[str, Any]]
"""A function from a `Conversation` to a `Reply` or text, or a list of rules, each a `Rule` or a dict."""
_CLASSES = ("Reply", "Call", "Shell", "WriteFile", "str")


def as_function(script: Script) -> Answer:
    """Turns a script into a function. Raises ValueError, naming the rule, if a rule is not valid."""
    if callable(script):
        return script
    try:
        rules = TypeAdapter(list[Rule]).validate_python(script)
    except ValidationError as invalid:
        raise ValueError(_explain(invalid)) from None
    return lambda conversation: _follow(rules, conversation)


def _explain(invalid: ValidationError) -> str:
    # Each alternative of a union complains. The author meant the one that got furthest and knows the keys.
    errors = invalid.errors()
    strange = [error for error in errors if "unexpected" in error["type"]]
    misfits = {error["loc"][:-1] for error in strange}
    likely = [error for error in errors if error["loc"][:-1] not in misfits]
    error = max(likely + strange, key=lambda error: len(error["loc"]))
    if not error["loc"]:
        return "a script is a list of rules, each with `when` and `replies`"
    steps = [step + 1 if isinstance(step, int) else step for step in error["loc"] if step not in _CLASSES]
    return f"rule {' > '.join(map(str, steps))}: {error['msg'].removeprefix('Value error, ')}"


def load_script(path: str | Path) -> Answer:
    """Loads the script at `path`: a list of rules in YAML or JSON, or the name `script` in a `.py` file.

    A Python file is run. Raises ValueError if it defines no `script`, or if a rule is not valid.
    """
    path = Path(path)
    if path.suffix.lower() != ".py":
        parse = json.loads if path.suffix.lower() == ".json" else yaml.safe_load
        return as_function(parse(path.read_bytes()))
    names = runpy.run_path(str(path))
    if "script" not in names:
        raise ValueError("it defines no `script`, which is a function or a list of rules")
    return as_function(names["script"])


def _follow(rules: Sequence[Rule], conversation: Conversation) -> Reply:
    rule, step = _choose(rules, conversation)
    if step >= len(rule.replies):
        raise LookupError(f"the rule for {rule.when!r} has no reply number {step + 1}")
    reply = rule.replies[step]
    if isinstance(reply, str):
        reply = Reply(reply)
    output = "\n".join(result.output for result in conversation.results)
    return dataclasses.replace(reply, text=reply.text.replace("{output}", output))


def _choose(rules: Sequence[Rule], conversation: Conversation) -> tuple[Rule, int]:
    rules = [rule for rule in rules if re.search(rule.seen, conversation.text)]
    # Agents add user messages of their own mid-turn, so look back for the latest that a rule names.
    step = 0
    for message in reversed(conversation.turn):
        if message.role == "assistant":
            step += 1
            continue
        for rule in rules:
            if rule.when and re.search(rule.when, message.text):
                return rule, step
    for rule in rules:
        if not rule.when:
            return rule, step
    raise LookupError(f"no rule matches the prompt {conversation.prompt[-200:]!r}")
