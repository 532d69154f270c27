from pathlib import Path

from niceeval import launch

APPS = Path(__file__).parents[1] / "apps"


def node(adapter):
    return launch("node", APPS / adapter)


def python(adapter):
    """With the applications' own environment, which `make install` makes."""
    return launch(APPS.parent / ".venv/bin/python", APPS / adapter, env={"PYTHONPATH": str(APPS)})
