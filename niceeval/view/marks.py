"""Decides how a run that cannot stand for its experiment is marked. Every view shows this one text."""

from __future__ import annotations

import re

from niceeval.model import RunInfo
from niceeval.model.text import shorten
from niceeval.results.outline import why_not_full


def mark_of(info: RunInfo, experiment: str, *, cut_short: bool) -> str | None:
    """Returns a few words, such as "a rescore" or "unfinished", or None for a full run of `experiment`."""
    if (why := why_not_full(info, experiment)) is None:
        return "unfinished" if cut_short else None
    settings = info.settings
    sample = [f"a sample of {settings.limit:,}"] if settings.limit else []
    chosen = ", ".join(
        [*settings.overrides, *settings.evals, *(f"tag {tag}" for tag in settings.tags), *sample]
    )
    return re.sub("^(is|has) ", "", why) + (f" ({shorten(chosen, 60)})" if chosen else "")
