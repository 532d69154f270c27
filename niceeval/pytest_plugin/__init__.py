"""Evals as pytest's tests. `pytest_niceeval` loads this when a test run asks for it."""

from niceeval.pytest_plugin.hooks import Plugin

__all__ = ["Plugin"]
