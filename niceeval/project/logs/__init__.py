"""Reads logs of conversations as cases."""

from niceeval.project.logs.loading import load_conversations

__all__ = ["load_conversations"]
