import asyncio
import os

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ChatMessageTool, ModelOutput
from inspect_ai.scorer import Score, Scorer, Target, accuracy, includes, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCall

CASES, WIDTH, SLEEP = (int(os.environ[f"BENCH_{name}"]) for name in ("CASES", "WIDTH", "SLEEP"))


@solver
def agent() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if SLEEP:
            await asyncio.sleep(SLEEP)
        calls = [ToolCall(id=name, function=name, arguments={"order": 1}) for name in ("lookup", "refund")]
        state.messages.append(ChatMessageAssistant(content="", tool_calls=calls))
        state.messages.extend(ChatMessageTool(content="ok", tool_call_id=call.id) for call in calls)
        state.output = ModelOutput.from_content("instant", f"echo {state.input_text}")
        state.messages.append(state.output.message)
        return state

    return solve


@scorer(metrics=[accuracy()])
def called(tool: str) -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        calls = (call for message in state.messages for call in getattr(message, "tool_calls", None) or ())
        return Score(value=any(call.function == tool for call in calls))

    return score


samples = [Sample(input=f"case {n}", target=f"case {n}") for n in range(CASES)]
task = Task(dataset=samples, solver=agent(), scorer=[includes(), called("lookup"), called("refund")])
(log,) = eval(task, model="mockllm/model", max_samples=WIDTH, display="none")
assert log.status == "success" and all(score.metrics["accuracy"].value == 1 for score in log.results.scores)
