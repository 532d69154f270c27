"""Stored runs, and the figures that every report takes from them."""

from niceeval.model import Assertion, AttemptResult, Evidence, RunInfo
from niceeval.results.folder import Results, open_results
from niceeval.results.reader import ResultsError, Run
from niceeval.results.summary import ExperimentSummary, Summary

__all__ = [
    "Assertion",
    "AttemptResult",
    "Evidence",
    "ExperimentSummary",
    "Results",
    "ResultsError",
    "Run",
    "RunInfo",
    "Summary",
    "open_results",
]
