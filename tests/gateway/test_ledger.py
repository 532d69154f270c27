"""Billing the larger of two accounts, once."""

import random
from types import SimpleNamespace

import pytest

from niceeval.gateway.ledger import Ledger
from niceeval.model import ModelUsage, Spend


def price(usage):
    return usage.cost_usd if usage.cost_usd is not None else usage.total_tokens and usage.total_tokens / 100


def used(input=10, output=5, **more):
    return ModelUsage(model="m", input_tokens=input, output_tokens=output, **{"requests": 1} | more)


def seen(*entries, unreadable=False):
    return [SimpleNamespace(usage=entry, unreadable=unreadable) for entry in entries]


def spend(entries):
    total = Spend.of(entries, price)
    return total.usage and total.usage.total_tokens, total.cost, total.usage_complete


@pytest.mark.parametrize(
    ("reports", "meters", "bill", "warning"),
    [
        ([used(cost_usd=0.01)], seen(used()), (15, 0.01, True), None),
        ([], seen(used()), (15, 0.15, True), None),
        ([ModelUsage(model="other", cost_usd=2)], seen(used(), used()), (30, 2, True), None),
        ([used(cost_usd=0.01)], seen(used(), used()), (30, 0.3, True), "reported 15 tokens"),
        ([used(90)], seen(used()), (95, 0.95, True), "the gateway counted 15 tokens"),
        ([used(0, cache_read_tokens=10)], seen(used()), (15, 0.15, True), "gateway's figures"),
        ([used()], seen(used(), used(7, None)), (22, 0.22, False), "could not count 1 of 2"),
        ([used()], seen(used(), used(None, None)), (15, 0.15, False), "could not count 1 of 2"),
        ([used()], seen(used(None, None)), (15, 0.15, False), None),
        ([used()], seen(used(None, None), unreadable=True), (15, 0.15, True), None),
        ([], seen(used(None, None), unreadable=True), (None, None, False), "could not count 1 of 1"),
    ],
)
def test_one_turn(reports, meters, bill, warning):
    ledger = Ledger(price)
    assert spend(ledger.settle(reports, meters)) == bill
    assert warning in " ".join(ledger.warnings()) if warning else not ledger.warnings()


def test_reporting_too_much_in_one_turn_hides_nothing_of_the_next():
    ledger = Ledger(price)
    ledger.settle([used(1000)], seen(used()))
    ledger.catch_up()
    assert spend(ledger.settle([], seen(used()))) == (15, 0.15, True)


@pytest.mark.parametrize("seed", range(40))
def test_whenever_each_side_speaks_the_larger_total_is_billed(seed):
    chance, ledger, billed = random.Random(seed), Ledger(price), []
    traffic = [
        used(*chance.sample(range(1, 99), 2), cache_read_tokens=chance.choice([0, 50])) for _ in range(12)
    ]
    reports = chance.choice([traffic, [], traffic[::2], [*traffic, used()]])
    totals = [sum(each.total_tokens for each in side) for side in (reports, traffic)]
    while reports or traffic:
        some, others = chance.randrange(4), chance.randrange(4)
        billed += ledger.settle(reports[:some], seen(*traffic[:others]))
        reports, traffic = reports[some:], traffic[others:]
    assert spend(billed) == (max(totals), pytest.approx(max(totals) / 100), True)
    assert bool(ledger.warnings()) == (totals[0] not in (0, totals[1]))
