"""Records transcripts/ again from the real agents: python -m tests.agents.record [EXPERIMENT...]

Each line of a transcript is one call that an adapter made on its converter, as a method and its arguments.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.agents import real
from tests.agents.transcripts import FOLDER
from tests.support.system import REPO

EXPERIMENTS = [*real.AGENTS, "codex-scripts", "approvals", "acp", "brief"]
EVALS = ["basics", "extras", "approvals", "acp", "trouble/bad_key", "trouble/out_of_turns"]
MAX_TEXT = 330
# These hold the vendors' prompts and catalogues.
DROPPED = {
    *("base_instructions", "developer_instructions", "instructions", "state_snapshot", "replacement_history"),
    *("slash_commands", "terminal_slash_commands", "skills", "agents", "availableCommands", "configOptions"),
    *("sections", "toolsAdded", "messaging_socket_path"),
}
SPY = """
import json, os, sys
if "niceeval.agents" in sys.orig_argv:
    from niceeval.agents.converters import Acp, ClaudeCode, LineConverter

    def spy(owner, name):
        method = getattr(owner, name)
        def noting(self, *arguments):
            ctx = self._ctx
            if ctx.state.setdefault("recorded", self) is self:
                file = f"{ctx.experiment_id[4:].replace('/', '-')}.{ctx.eval_id.partition('/')[2]}.jsonl"
                with open(os.path.join(os.environ["RECORDINGS"], file), "a") as out:
                    print(json.dumps([name, *arguments], default=vars), file=out)
            return method(self, *arguments)
        setattr(owner, name, noting)

    for owner, names in {LineConverter: "feed end", Acp: "prompt answer", ClaudeCode: "answer"}.items():
        for name in names.split():
            spy(owner, name)
"""


def trim(value):
    match value:
        case {"role": "developer" | "system"}:
            return {key: value[key] for key in ("type", "role") if key in value}
        case {"type": "world_state" | "turn_context" as kind, "payload": _}:
            return {"type": kind, "payload": {}}
        case {"displayName": _, "description": text} if text != "(trimmed)":
            return trim(value | {"description": "(trimmed)"})
        case {"synthetic": True, "text": text} if text != "(trimmed)":
            return trim(value | {"text": "(trimmed)"})
        case dict():
            return {key: trim(item) for key, item in value.items() if key not in DROPPED}
        case list():
            return list(map(trim, value))
        case str():
            return "(trimmed)" if len(value) > MAX_TEXT else value.replace(str(REPO), "/repo")
    return value


def trimmed(raw):
    deltas = tuple(start for agent in real.AGENTS for start in real.adapter(agent).deltas)
    for method, *arguments in map(json.loads, raw.read_text().splitlines()):
        if method == "feed":
            if arguments[0].startswith(deltas):
                continue
            arguments[0] = json.loads(arguments[0])
        yield json.dumps([method, *trim(arguments)], separators=(",", ":")) + "\n"


def main(experiments):
    real.install(*real.AGENTS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sitecustomize.py").write_text(SPY)
        chosen = ",".join(f"all/{experiment}" for experiment in experiments)
        real.exp(real.copy_suite(folder), chosen, *EVALS, env={"PYTHONPATH": folder, "RECORDINGS": folder})
        for raw in folder.glob("*.jsonl"):
            (FOLDER / raw.name).write_text("".join(trimmed(raw)))


if __name__ == "__main__":
    main(sys.argv[1:] or EXPERIMENTS)
