"""Puts a whole run together. Programs call `run` or `run_async`, and the command line uses the same parts."""
