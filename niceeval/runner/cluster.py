"""A second import path for `niceeval.cluster`, which released programs may use."""

from niceeval.cluster import RayExecutor

__all__ = ["RayExecutor"]
