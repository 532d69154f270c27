"""Stored runs, and the figures that every report takes from them."""

from niceeval.model import Assertion, AttemptResult, Evidence, RunInfo
from niceeval.results.compare import Change, Comparison, Flip, Side, compare
from niceeval.results.estimators import Interval
from niceeval.results.folder import Results, open_results
from niceeval.results.reader import ResultsError, Run
from niceeval.results.statistics import Mean, Statistics
from niceeval.results.summary import ExperimentSummary, Summary

__all__ = [
    "Assertion",
    "AttemptResult",
    "Change",
    "Comparison",
    "Evidence",
    "ExperimentSummary",
    "Flip",
    "Interval",
    "Mean",
    "Results",
    "ResultsError",
    "Run",
    "RunInfo",
    "Side",
    "Statistics",
    "Summary",
    "compare",
    "open_results",
]
