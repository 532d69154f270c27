"""Checks an adapter against the contract, by speaking the wire to it."""

from niceeval.conformance.settings import Settings
from niceeval.conformance.suite import Result, check

__all__ = ["Result", "Settings", "check"]
