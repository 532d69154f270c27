"""What `niceeval init` writes."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[2]

CARRIED = _PACKAGE / "_carried" if (_PACKAGE / "_carried").is_dir() else _PACKAGE.parent
"""Holds docs/ and the SDKs: a folder of the wheel, or the checkout itself."""
