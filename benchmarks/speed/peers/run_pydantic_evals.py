import asyncio
import os
from dataclasses import dataclass

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, EvaluatorContext

CASES, WIDTH, SLEEP = (int(os.environ[f"BENCH_{name}"]) for name in ("CASES", "WIDTH", "SLEEP"))


@dataclass
class Echoes(Evaluator):
    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return ctx.inputs in ctx.output["text"]


@dataclass
class Called(Evaluator):
    tool: str

    def evaluate(self, ctx: EvaluatorContext) -> bool:
        return any(call["name"] == self.tool for call in ctx.output["calls"])


async def agent(text: str) -> dict:
    if SLEEP:
        await asyncio.sleep(SLEEP)
    calls = [{"name": name, "input": {"order": 1}, "output": "ok"} for name in ("lookup", "refund")]
    return {"text": f"echo {text}", "calls": calls}


dataset = Dataset(
    name="instant",
    cases=[Case(name=str(n), inputs=f"case {n}") for n in range(CASES)],
    evaluators=[Echoes(), Called("lookup"), Called("refund")],
)
report = dataset.evaluate_sync(agent, max_concurrency=WIDTH, progress=False)
assert len(report.cases) == CASES and report.averages().assertions == 1
