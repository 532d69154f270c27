"""The API reference is generated from the docstrings, so it must be fresh and they must be there."""

import importlib

import pytest

from scripts import reference


def test_the_page_is_fresh():
    assert reference.PAGE.read_text("utf-8") == reference.render(), "Run `python scripts/reference.py`."


def test_every_public_name_method_and_property_has_a_docstring():
    assert list(reference.undocumented()) == []


@pytest.mark.parametrize("name", reference.MODULES)
def test_reading_a_module_finds_what_importing_it_does(name):
    module = importlib.import_module(name)
    found = reference.exports(name)
    exported = getattr(module, "__all__", found)
    assert set(found) == {each for each in exported if not isinstance(getattr(module, each), type(module))}


def test_sections_become_lists():
    doc = "Adds.\n\nArgs:\n    a: One that\n        wraps.\n    *b: More.\n\nReturns:\n    The sum."
    page = "Adds.\n\nArgs:\n\n- `a`: One that wraps.\n- `*b`: More.\n\nReturns: The sum."
    assert reference.markdown(doc) == page
