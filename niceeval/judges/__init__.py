"""Models that grade what an agent did."""

from niceeval.judges.options import Judge
from niceeval.judges.panel import Judges

__all__ = ["Judge", "Judges"]
