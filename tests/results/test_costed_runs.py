"""What a run is charged, through the command line and with the prices of docs/cost.md."""

from types import SimpleNamespace

import pytest

from tests.support import pages
from tests.support.suites import Suite

EVALS = """
    @define_eval
    async def cached(t):
        await t.send(script(usage(1000, 200, cacheReadTokens=4000, cacheWriteTokens=2000)))

    @define_eval
    async def reported(t):
        await t.send(script(usage(1000, 200, costUSD=2)))

    @define_eval
    async def several_models(t):
        await t.send(script(usage(10**6, 0, model="acme/small"), usage(10**6, 0, model="openai/gpt-4o")))

    @define_eval
    async def two_turns(t):
        await t.send(script(usage(1000, 0), do("commit", items=["a"])))
        second = await t.send(script(usage(10, 0)))
        t.check(second.usage.total_tokens, equals(10))
        t.report_usage(model="acme/small", input_tokens=0, output_tokens=1000)

    @define_eval
    async def free(t):
        await t.send(script(usage(model="ollama/qwen")))
        t.max_cost(0)

    @define_eval(cases=[1, 2])
    async def unpriced(t, case):
        await t.send(script(usage(model="mystery")))
        t.max_cost(1)

    @define_eval
    async def partly_known(t):
        await t.send(script(usage(1000, 0)))
        await t.send("no usage")
        t.max_cost(1)

    @define_eval
    async def broke(t):
        await t.send(script(usage(1000, 0), do("throw", message="boom")))
"""


@pytest.fixture(scope="module")
def costed(tmp_path_factory):
    suite = Suite.scripted(tmp_path_factory.mktemp("costed")).write(pages.files("cost.md"))
    ran = suite.experiment('model="acme/large"').evals(EVALS).run("exp", code=3)
    return SimpleNamespace(output=" ".join(ran.output.split()), results=suite.results, run=suite.latest)


@pytest.mark.parametrize(
    ("name", "tokens", "dollars"),
    [
        ("cached", 7200, 0.0147),
        ("reported", 1200, 2),
        ("several_models", 2 * 10**6, 0.5 + 2.5),
        ("two_turns", 2010, 0.00303 + 0.002),
        ("free", 15, 0),
        ("broke", 1000, 0.003),
    ],
)
def test_each_token_is_billed_once_at_its_models_price(costed, name, tokens, dollars):
    result = costed.results[f"a/{name}"]
    assert (result.usage.total_tokens, result.estimated_cost_usd) == (tokens, pytest.approx(dollars))
    assert result.outcome == ("errored" if name == "broke" else "passed")


def test_an_unknown_model_has_tokens_no_dollars_and_one_warning(costed):
    unpriced = [result for name, result in costed.results.items() if name.startswith("a/unpriced")]
    found = [(each.usage.total_tokens, each.estimated_cost_usd, each.outcome) for each in unpriced]
    assert found == [(15, None, "errored")] * 2
    assert ["mystery" in warning for warning in costed.run.summary.warnings] == [True]


def test_a_total_that_is_partly_known_is_a_lower_bound(costed):
    result = costed.results["a/partly_known"]
    assert (result.estimated_cost_usd, result.cost_complete) == (0.003, False)
    assert result.assertions[0].outcome == "unavailable"
    assert "≥$5.03" in costed.output
    assert "cost is known in full for 6 of 9 attempts" in costed.output
