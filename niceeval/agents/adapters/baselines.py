"""The adapters behind `oracle()` and `nop()`."""

import asyncio
import sys
from pathlib import Path
from shlex import quote

from niceeval.model import UsageError
from niceeval.model.solutions import SOLUTION_SCRIPT, script_command
from niceeval.model.variables import resolve
from niceeval.sandbox.archives import pack
from niceeval_sdk import AgentContext, Turn, TurnInput, define_sandbox_agent, events, serve


async def _need_solution(ctx: AgentContext) -> None:
    if not ctx.fixture:
        raise UsageError("this eval has no solution. Give it solution=, or give its task solution/solve.sh.")
    ctx.state["paths"] = iter(ctx.fixture["paths"])


async def _solve(input: TurnInput, ctx: AgentContext) -> Turn:
    _report_no_usage(ctx)
    if (path := next(ctx.state["paths"], None)) is None:
        return Turn(events=[events.message("The solution has been run already.")], coverage="complete")
    source, sandbox = Path(path), ctx.sandbox
    folder = ctx.fixture["folder"] or f"{sandbox.home}/.niceeval/solution"
    script = f"{folder}/{SOLUTION_SCRIPT if source.is_dir() else source.name}"
    unpack = f"mkdir -p {quote(folder)} && tar -xomf - -C {quote(folder)} && chmod +x {quote(script)}"
    archive = await asyncio.to_thread(pack, [source])
    copied = await sandbox.shell(unpack, input=archive, as_root=bool(ctx.fixture["folder"]))
    if copied.exit_code:
        raise UsageError(f"the solution {source} could not be put in the sandbox: {copied.stderr.strip()}")
    ctx.emit(events.action_called("solution", "shell", {"command": script}, tool="shell", targets=[script]))
    env = {"DEBIAN_FRONTEND": "noninteractive"} | resolve(ctx.fixture["env"])
    ran = await sandbox.run(*script_command(f"{quote(script)} 2>&1"), env=env)
    result = events.action_result(
        "solution", ran.stdout, status="failed" if ran.exit_code else "completed", code=ran.exit_code
    )
    reply = events.message(f"The solution exited with {ran.exit_code}.")
    return Turn(events=[result, reply], coverage="complete")


async def _idle(input: TurnInput, ctx: AgentContext) -> Turn:
    _report_no_usage(ctx)
    return Turn(coverage="complete")


def _report_no_usage(ctx: AgentContext) -> None:
    ctx.report_usage(input_tokens=0, output_tokens=0, requests=0, cost_usd=0)


if __name__ == "__main__":
    # With no version, the oracle's results are not reused: a fingerprint does not cover `solution=`.
    oracle = define_sandbox_agent(name="oracle", setup=_need_solution, send=_solve)
    serve(oracle if sys.argv[1] == "oracle" else define_sandbox_agent(name="nop", version="1", send=_idle))
