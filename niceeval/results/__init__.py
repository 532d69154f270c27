"""Stored runs, and the figures that every report takes from them."""

from niceeval.model import Assertion, AttemptResult, Evidence, RunInfo
from niceeval.results.compare import compare
from niceeval.results.comparison import Change, Comparison, Flip, GateResult
from niceeval.results.estimators import Interval
from niceeval.results.folder import Results, open_results
from niceeval.results.labels import Label, LabelRow, Labels, Verdict
from niceeval.results.pairing import Side
from niceeval.results.reader import ResultsError, Run, read_summary
from niceeval.results.rows import AssertionRow, AttemptRow, MetricRow
from niceeval.results.sides import find_sides
from niceeval.results.slicing import Slice, SliceChange, compare_slices, slices
from niceeval.results.statistics import Mean, Statistics
from niceeval.results.summary import ExperimentSummary, Summary

__all__ = [
    "Assertion",
    "AssertionRow",
    "AttemptResult",
    "AttemptRow",
    "Change",
    "Comparison",
    "Evidence",
    "ExperimentSummary",
    "Flip",
    "GateResult",
    "Interval",
    "Label",
    "LabelRow",
    "Labels",
    "Mean",
    "MetricRow",
    "Results",
    "ResultsError",
    "Run",
    "RunInfo",
    "Side",
    "Slice",
    "SliceChange",
    "Statistics",
    "Summary",
    "Verdict",
    "compare",
    "compare_slices",
    "find_sides",
    "open_results",
    "read_summary",
    "slices",
]
