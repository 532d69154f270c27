"""The arithmetic of rates and 95% intervals. Each function takes one value for each eval."""

from __future__ import annotations

from collections.abc import Collection
from math import comb, fsum, lgamma, sqrt

from niceeval.model import Record

Z95 = 1.959963984540054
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
    return share_interval(rate, worth)


def share_interval(rate: float, worth: float) -> Interval:
    """Agresti and Coull's interval for a rate that rests on `worth` independent draws."""
    padded = worth + Z95**2
    centre = (rate * worth + Z95**2 / 2) / padded
    margin = Z95 * sqrt(centre * (1 - centre) / padded)
    return Interval(low=max(0.0, centre - margin), high=min(1.0, centre + margin))


def difference_interval(differences: Collection[float]) -> Interval:
    """Bonett and Price's interval for paired rates: one imagined eval gets better, and one worse.

    The imagined changes are about as large as those seen, which is 1 where evals only pass or fail.
    """
    total, squares = fsum(differences), fsum(each**2 for each in differences)
    imagined = (squares + 1) / (fsum(map(abs, differences)) + 1)
    padded = len(differences) + 2
    margin = Z95 * sqrt(squares + 2 * imagined**2 - total**2 / padded)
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
        Z95,
        (Z95**3 + Z95) / 4,
        (5 * Z95**5 + 16 * Z95**3 + 3 * Z95) / 96,
        (3 * Z95**7 + 19 * Z95**5 + 17 * Z95**3 - 15 * Z95) / 384,
        (79 * Z95**9 + 776 * Z95**7 + 1482 * Z95**5 - 1920 * Z95**3 - 945 * Z95) / 92160,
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
