import subprocess
import sys

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from niceeval.model import ModelUsage, Spend, UsageError
from niceeval.results.cost import Price, PriceList

MILLION = 1_000_000
TIERED = "claude-sonnet-4-5"


def usage(model, input=MILLION, output=0, read=None, written=None, **more):
    counts = {"cache_read_tokens": read, "cache_write_tokens": written}
    return ModelUsage(model=model, input_tokens=input, output_tokens=output, **counts, **more)


def listed(model, input, output, read=0, written=0):
    """What genai-prices charges for one request. Its input count includes the cache."""
    counts = genai_prices.Usage(
        input_tokens=input + read + written,
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    return float(genai_prices.calc_price(counts, model).total_price)


def test_a_reported_cost_wins_and_then_the_users_price():
    prices = PriceList({"gpt-*": Price(input=7, output=0)})
    assert prices.cost(usage("gpt-4o", cost_usd=0.25)) == 0.25
    assert prices.cost(ModelUsage(cost_usd=0)) == 0
    assert prices.cost(usage("gpt-4o")) == 7


def test_an_exact_name_wins_and_then_the_first_glob():
    pricing = {"v/*": 1, "*": 2, "v/big[1m]": 3}
    prices = PriceList({glob: Price(input=rate, output=0) for glob, rate in pricing.items()})
    assert [prices.cost(usage(model)) for model in ("v/small", "other", "v/big[1m]", None)] == [1, 2, 3, 2]


def test_each_token_is_billed_once():
    prices = PriceList({"m": Price(input=1, output=10, cache_read=100, cache_write=1000)})
    assert prices.cost(usage("m", MILLION, 2 * MILLION, 3 * MILLION, 4 * MILLION)) == 4321


def test_cached_tokens_cost_as_much_as_input_unless_they_have_a_price():
    prices = PriceList({"m": Price(input=2, output=0, cache_read=0)})
    assert prices.cost(usage("m", 0, read=MILLION, written=MILLION)) == 2


def test_what_is_unknown_is_never_free():
    prices = PriceList({})
    assert prices.cost(usage("homegrown-1")) is None
    assert prices.cost(usage("ollama/gpt-4o")) is None
    assert prices.cost(usage(None)) is None
    assert prices.cost(ModelUsage(model="gpt-4o", requests=3)) is None
    assert prices.cost(ModelUsage(model="homegrown-2")) is None
    assert prices.unpriced == {"homegrown-1", "ollama/gpt-4o"}


@pytest.mark.parametrize("name", ["openai/gpt-4o", "openai:gpt-4o", "GPT-4o"])
def test_a_model_may_be_named_with_its_provider(name):
    assert PriceList({}).cost(usage(name, 1000, 50)) == pytest.approx(listed("gpt-4o", 1000, 50))


COUNTS = st.integers(0, 150_000)


@given(st.sampled_from(["gpt-4o", "gpt-5.5", TIERED, "gemini-2.5-pro"]), COUNTS, COUNTS, COUNTS, COUNTS)
def test_one_request_costs_what_the_table_says(model, input, output, read, written):
    cost = PriceList({}).cost(usage(model, input, output, read, written, requests=1))
    assert cost == pytest.approx(listed(model, input, output, read, written))


def spend(*entries, pricing=None):
    return Spend.of(list(entries), PriceList(pricing).cost)


def test_each_request_is_billed_at_its_own_tier():
    lengths = [300_000, *[10_000] * 9]
    spent = spend(*(usage(TIERED, length, 100, requests=1) for length in lengths))
    assert spent.cost == pytest.approx(sum(listed(TIERED, length, 100) for length in lengths))
    assert spent.cost_complete


@given(st.lists(st.integers(1, 400_000), min_size=2, max_size=6), st.booleans())
def test_a_sum_of_requests_is_exact_or_has_the_true_cost_between_its_bounds(lengths, counted):
    true = sum(listed(TIERED, length, 100) for length in lengths)
    spent = spend(usage(TIERED, sum(lengths), 100 * len(lengths), requests=len(lengths) if counted else None))
    assert spent.cost - 1e-9 <= true <= spent.cost_at_most + 1e-9
    assert spent.cost_complete == (sum(lengths) <= 200_000)
    assert spent.usage_complete


@pytest.mark.parametrize(
    ("known", "tokens", "cost"),
    [({"input_tokens": 100}, 100, 1), ({"output_tokens": 10}, 10, 2), ({"cache_read_tokens": 300}, 300, 3)],
)
def test_usage_with_an_unknown_part_is_a_lower_bound(known, tokens, cost):
    spent = spend(ModelUsage(model="m", **known), pricing={"m": Price(input=10_000, output=200_000)})
    assert (spent.usage.total_tokens, spent.cost) == (tokens, cost)
    assert (spent.usage_complete, spent.cost_complete, spent.cost_at_most) == (False, False, None)
    assert not spent.usage.complete


def test_a_reported_cost_covers_only_its_own_request():
    spent = spend(usage("gpt-4o", 100, 10, cost_usd=0.25), usage("gpt-4o", MILLION))
    assert (spent.cost, spent.cost_complete) == (2.75, True)
    assert not spend(usage("gpt-4o", cost_usd=0.25), ModelUsage(model="gpt-4o", requests=1)).cost_complete


@pytest.mark.parametrize("requests", [0, None])
def test_an_agents_own_total_stands_for_that_models_earlier_requests(requests):
    total = ModelUsage(model="gpt-4o", requests=requests, cost_usd=4)
    assert spend(usage("gpt-4o"), total, usage("gpt-4o")).cost == 4 + 2.5
    assert spend(usage("gpt-4o"), total, usage("gpt-4o"), total).cost == 4 + 4
    spent = spend(usage("gpt-4o", requests=1), usage("gpt-4o-mini", requests=1), total)
    assert (spent.cost, spent.cost_complete, spent.usage_complete) == (4.15, True, True)
    assert not spend(total).usage_complete


def test_a_ceiling_needs_one_from_every_part():
    doubtful, exact = spend(usage(TIERED)), spend(usage("gpt-4o"))
    assert Spend.total([doubtful, exact]).cost_at_most == 6 + 2.5
    assert Spend.total([doubtful, spend()]).cost_at_most is None


def test_a_cache_write_for_an_hour_costs_more():
    written = {"written": 3000, "cache_write_1h_tokens": 2000}
    assert PriceList().cost(usage(TIERED, 0, **written)) == pytest.approx((1000 * 3.75 + 2000 * 6) / MILLION)
    mine = {
        "a": Price(input=0, output=0, cache_write=1000),
        "b": Price(input=0, output=0, cache_write_1h=500),
    }
    assert [PriceList(mine).cost(usage(model, 0, **written)) for model in "ab"] == [3, 1]


@pytest.mark.parametrize(
    ("name", "dollars"),
    [
        ("us.anthropic.claude-sonnet-4-6", 3.3),
        ("global.anthropic.claude-sonnet-4-6", 3),
        ("bedrock:eu.anthropic.claude-sonnet-4-6", 3.3),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-6", 3.3),
        ("amazon.nova-pro-v1:0", 0.8),
        ("us.meta.llama3-3-70b-instruct-v1:0", 0.72),
    ],
)
def test_a_bedrock_id_has_bedrocks_price(name, dollars):
    assert PriceList().cost(usage(name)) == pytest.approx(dollars)


@pytest.mark.parametrize(
    "name",
    [
        "deepseek-r1:8b",
        "deepseek-r1:latest",
        "deepseek-r1-distill-qwen-7b",
        "deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B",
        "DeepSeek-R1-Q4_K_M.gguf",
        "ollama:deepseek-r1",
        "ollama_chat/gemini-2.5-pro",
        "lmstudio:claude-sonnet-4-5",
    ],
)
def test_a_local_model_does_not_get_a_hosted_price(name):
    assert PriceList().cost(usage(name)) is None
    assert PriceList({name: Price(input=0, output=0)}).cost(usage(name)) == 0


@pytest.mark.parametrize("fields", [{"input": -1}, {"input": float("nan")}, {"input": 1, "cached": 1}])
def test_a_bad_price_is_refused(fields):
    with pytest.raises((ValidationError, UsageError)):
        Price(output=1, **fields)


def test_the_table_is_loaded_only_when_needed():
    program = """
import sys
from niceeval.model import ModelUsage
from niceeval.results.cost import Price, PriceList
prices = PriceList({"mine": Price(input=1, output=1)})
for model in (None, "mine"):
    prices.cost(ModelUsage(model=model, input_tokens=1))
assert "genai_prices" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
