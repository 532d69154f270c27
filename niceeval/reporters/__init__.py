"""Reporters that send a run's results to files and services."""

from niceeval.reporters.braintrust import Braintrust
from niceeval.reporters.files import Json, JUnit
from niceeval.results.reporter import Reporter

__all__ = ["Braintrust", "JUnit", "Json", "Reporter"]
