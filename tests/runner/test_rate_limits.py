"""An adapter's `Retryable` with a delay pauses its attempts, and does not use up their retries."""

ADAPTER = """
import asyncio, time
from niceeval_sdk import Retryable, Turn, define_agent, serve

free_at = 0

async def send(input, ctx):
    global free_at
    if (wait := free_at - time.monotonic()) > 0:
        raise Retryable("429", retry_after=wait + 0.01)
    free_at = time.monotonic() + 0.15
    await asyncio.sleep(0.01)
    return Turn(events=[])

serve(define_agent(name="limited", send=send))
"""
EXPERIMENT = """
import sys
from niceeval import define_experiment, launch
experiment = define_experiment(agent=launch(sys.executable, "_adapter.py"), retries=1, max_concurrency=8)
"""
EVALS = """
    @define_eval(cases=[{"id": n} for n in range(20)])
    async def hello(t, case):
        await t.send("hi")
        t.succeeded()
"""


def test_every_attempt_gets_through_a_rate_limit(suite):
    suite.evals(EVALS).write({"experiments/_adapter.py": ADAPTER, "experiments/local.py": EXPERIMENT})
    suite.run("exp", code=0)
    results = suite.results.values()
    assert [result.outcome for result in results] == ["passed"] * 20
    assert sum(len(result.retried) for result in results) < 60
