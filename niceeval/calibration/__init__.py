"""Holds judges against labels: how often they agree, and what the pass rate is without their errors."""
