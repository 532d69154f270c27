"""Formats numbers for people. None is "unknown", and nothing that is not zero reads as zero."""

from __future__ import annotations

from niceeval.model.text import printable
from niceeval.results.estimators import Interval

UNKNOWN = "unknown"


def duration(ms: float | None) -> str:
    """Formats milliseconds, as in `<1ms`, `250ms`, `1.5s`, `2m05s` or `1h02m`."""
    if ms is None:
        return UNKNOWN
    if round(ms) < 1000:
        return "<1ms" if 0 < ms < 1 else f"{ms:.0f}ms"
    if round(ms / 1000, 1) < 60:
        return f"{ms / 1000:.1f}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def tokens(n: float | None) -> str:
    """Formats a token count, as in `950`, `1.2k` or `3.4M`."""
    if n is None:
        return UNKNOWN
    if round(n) < 1000:
        return "<1" if 0 < n < 1 else f"{n:.0f}"
    for unit, size in (("k", 1e3), ("M", 1e6)):
        if round(n / size, 1) < 1000:
            return f"{n / size:.1f}{unit}"
    return f"{n / 1e9:,.1f}B"


def dollars(x: float | None) -> str:
    """Formats US dollars, with four decimals below ten cents, as in `$1.50`, `$0.0123` or `<$0.0001`."""
    if x is None:
        return UNKNOWN
    if x == 0 or round(x, 4) >= 0.1:
        return f"${x:,.2f}"
    return f"${x:.4f}" if x >= 0.0001 else "<$0.0001"


def percent(share: float | None) -> str:
    """Formats a share from 0 to 1. Only exactly 1 is `100%`, and only exactly 0 is `0%`."""
    if share is None:
        return UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{round(share * 100, 1):g}%"


def rate_range(interval: Interval) -> str:
    """Formats a pass rate's interval, as in `40–95%`. One narrower than ten points gets a decimal."""
    digits = 0 if interval.high - interval.low >= 0.1 else 1
    return f"{round(interval.low * 100, digits):g}–{round(interval.high * 100, digits):g}%"


def number(x: float | None) -> str:
    """Formats a score or a metric of any scale, with at least three significant digits."""
    if x is None:
        return UNKNOWN
    return f"{x:,.0f}" if 100 <= abs(x) < 1e15 else f"{x:.3g}"


def apart(a: float, b: float) -> tuple[str, str]:
    """Formats two scores, with as many digits as it takes to tell them apart."""
    both = ((f"{a:.{digits}g}", f"{b:.{digits}g}") for digits in range(3, 12))
    return next((pair for pair in both if pair[0] != pair[1]), (number(a), number(b)))


def one_line(text: str) -> str:
    """Escapes line breaks, tabs and control characters, so that text fits a cell of a table."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")
