"""Sorts a run's misses by their cause: the model, the infrastructure or a timeout."""

from niceeval.classify.labels import Classification
from niceeval.classify.sorting import Miss, classify

__all__ = ["Classification", "Miss", "classify"]
