"""Plays what `tests.agents.record` took down from the real agents."""

import json
from pathlib import Path

from niceeval.agents.converters import Acp, AgentBroke, Bub, ClaudeCode, Codex, Gemini, OpenCode, Pi
from niceeval_sdk import InputResponse, Retryable

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("*.jsonl"))
CONVERTERS = {
    "claude_code": ClaudeCode,
    "approvals": lambda **options: ClaudeCode(approvals=["Bash"], **options),
    "codex": Codex,
    "bub": Bub,
    "pi": Pi,
    "opencode": OpenCode,
    "gemini": Gemini,
    "acp": Acp,
}


def steps(name):
    return [json.loads(line) for line in (FOLDER / f"{name}.jsonl").read_text().splitlines()]


def converter(name):
    agent = name.removeprefix("brief-").partition(".")[0].removesuffix("-scripts")
    return CONVERTERS[agent](workdir="/workspace")


def play(name, changed=None):
    """Each turn and its usage. One that broke is its error, and is the last."""
    reader, turns = converter(name), []
    for method, *arguments in changed or steps(name):
        if method == "answer":
            if reader.waiting:
                reader.answer([InputResponse(**response) for response in arguments[0]])
        elif method != "end":
            getattr(reader, method)(*arguments)
        else:
            try:
                turns.append((reader.end(), reader.usage))
            except (AgentBroke, Retryable) as error:
                return [*turns, (error, reader.usage)]
            reader.usage = []
    return turns
