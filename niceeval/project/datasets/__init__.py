"""Reads cases from files, and names them."""

from niceeval.project.datasets.ids import case_digest, case_ids
from niceeval.project.datasets.loading import load_cases

__all__ = ["case_digest", "case_ids", "load_cases"]
