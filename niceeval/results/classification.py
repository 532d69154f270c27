"""The cause of a failed or errored attempt, as `classification.json` stores it."""

from niceeval.model import Record

CATEGORIES = ("model", "infra", "timeout")


class Classification(Record):
    """A label that says why an attempt failed or errored."""

    category: str
    """`model`, `infra` or `timeout`. The viewer shows any other too, but `classify` replaces it."""
    by: str
    """`rule` or `model`."""
    model: str | None = None
    """The model that gave the label, or None if a rule did."""
    reason: str = ""
    """The evidence for the label, in a sentence or two."""
