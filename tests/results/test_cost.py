import subprocess
import sys

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from niceeval.model import ModelUsage, UsageError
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


@pytest.mark.parametrize("requests", [100, None])
def test_many_short_requests_are_not_billed_as_one_long_one(requests):
    cost = PriceList({}).cost(usage(TIERED, MILLION, 10_000, requests=requests))
    assert cost == pytest.approx(100 * listed(TIERED, 10_000, 100))
    assert cost < listed(TIERED, MILLION, 10_000)


def test_long_requests_are_billed_as_long():
    cost = PriceList({}).cost(usage(TIERED, 900_000, 300, requests=3))
    assert cost == pytest.approx(3 * listed(TIERED, 300_000, 100))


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
