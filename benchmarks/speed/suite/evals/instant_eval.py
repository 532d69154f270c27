import os

from niceeval import EvalContext, define_eval


@define_eval(cases=[{"id": n, "text": f"case {n}"} for n in range(int(os.environ["BENCH_CASES"]))])
async def echoes(t: EvalContext, case: dict[str, str]) -> None:
    await t.send(case["text"])
    t.message_includes(case["text"])
    t.called_tool("lookup")
    t.called_tool("refund")
