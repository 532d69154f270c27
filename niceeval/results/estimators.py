"""The arithmetic of rates and 95% intervals. Each function takes one value for each eval."""

from __future__ import annotations

from collections.abc import Collection
from math import comb, fsum, lgamma, sqrt

from niceeval.model import Record

_Z = 1.959963984540054
# Student's t for 1 to 4 degrees of freedom, where the series below is too rough.
_FIRST_T = (12.706205, 4.302653, 3.182446, 2.776445)


class Interval(Record):
    """A 95% confidence interval."""

    low: float
    high: float


def mean(values: Collection[float]) -> float:
    return fsum(values) / len(values)


def rate_interval(shares: Collection[float]) -> Interval:
    """Agresti and Coull's interval, on the number of pass-or-fail evals that the shares are worth.

    Shares of 0 and 1 are worth one eval each, however many attempts agree. Shares that lie closer
    together are worth more, though two imagined evals at the extremes keep a few from proving too much.
    """
    evals, rate = len(shares), mean(shares)
    widest = rate * (1 - rate)
    spread = fsum((share - rate) ** 2 for share in shares)
    worth = evals * (evals + 2) / (spread / widest + 2) if widest else evals
    padded = worth + _Z**2
    centre = (rate * worth + _Z**2 / 2) / padded
    margin = _Z * sqrt(centre * (1 - centre) / padded)
    return Interval(low=max(0.0, centre - margin), high=min(1.0, centre + margin))


def difference_interval(differences: Collection[float]) -> Interval:
    """Bonett and Price's interval for paired rates: one imagined eval gets better, and one worse.

    The imagined changes are about as large as those seen, which is 1 where evals only pass or fail.
    """
    total, squares = fsum(differences), fsum(each**2 for each in differences)
    imagined = (squares + 1) / (fsum(map(abs, differences)) + 1)
    padded = len(differences) + 2
    margin = _Z * sqrt(squares + 2 * imagined**2 - total**2 / padded)
    return Interval(low=max(-1.0, (total - margin) / padded), high=min(1.0, (total + margin) / padded))


def mean_interval(values: Collection[float]) -> Interval | None:
    """Student's interval, which needs two values."""
    count = len(values)
    if count < 2:
        return None
    centre = mean(values)
    margin = _student(count - 1) * sqrt(fsum((each - centre) ** 2 for each in values) / (count - 1) / count)
    return Interval(low=centre - margin, high=centre + margin)


def _student(freedom: int) -> float:
    """The 97.5th percentile of t, by its Cornish-Fisher series."""
    if freedom <= len(_FIRST_T):
        return _FIRST_T[freedom - 1]
    terms = (
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return fsum(term / freedom**power for power, term in enumerate(terms))


def pass_at_k(attempts: int, passed: int, k: int) -> float:
    """The chance that k of the attempts, drawn without replacement, hold a pass."""
    return 1 - pass_hat_k(attempts, attempts - passed, k)


def pass_hat_k(attempts: int, passed: int, k: int) -> float:
    """The chance that k of the attempts, drawn without replacement, all passed."""
    return comb(passed, k) / comb(attempts, k)


def log_choose(n: int, k: int) -> float:
    """The logarithm of the number of ways to choose k of n."""
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
