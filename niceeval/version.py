"""The version of niceeval."""

__version__ = "0.1.0"
