"""A second import path for `niceeval.conformance`, which released programs may use."""

from niceeval.conformance import Result, Settings, check

__all__ = ["Result", "Settings", "check"]
