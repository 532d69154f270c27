"""Runs attempts on the nodes of a Ray cluster.

    RayExecutor ─ pool ─ gateway ═ Ray ═ relay ─ worker (a LocalExecutor on a copy of the suite)

Ray only carries messages. It ends its host process when the cluster is lost, and kills an actor's
children, so the runner and the workers are processes apart from it.
"""

from niceeval.cluster.executor import RayExecutor

__all__ = ["RayExecutor"]
