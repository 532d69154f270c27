"""Sorts a run's failed and errored attempts by cause: the model, the infrastructure or a timeout."""

from niceeval.classify.pipeline import Miss, classify
from niceeval.results.classification import Classification

__all__ = ["Classification", "Miss", "classify"]
