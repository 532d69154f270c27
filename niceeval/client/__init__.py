"""Reaches adapters: launching, connections, and the wire's messages as the model's."""

from niceeval.client.adapter import Adapter, AdapterDown
from niceeval.client.lease import AttemptStart, Busy, Lease

__all__ = ["Adapter", "AdapterDown", "AttemptStart", "Busy", "Lease"]
