"""No modules import each other in a circle, even inside functions or under TYPE_CHECKING."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def circle(*packages):
    """The modules of one circle, or none. A package that re-exports its own modules makes no circle."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {
        module: {each for each in graph.find_modules_directly_imported_by(module) if each != module}
        for module in graph.modules
    }
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_no_modules_import_each_other_in_a_circle():
    assert circle("niceeval", "niceeval_sdk") == []


@pytest.mark.parametrize(
    ("second", "found"),
    [
        ("", set()),
        ("import ring.a", {"ring.a", "ring.b"}),
        ("def late():\n    import ring.a", {"ring.a", "ring.b"}),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import ring.a", {"ring.a", "ring.b"}),
    ],
)
def test_a_circle_is_found_wherever_the_import_stands(tmp_path, monkeypatch, second, found):
    (tmp_path / "ring").mkdir()
    for name, source in {"__init__": "from ring import a, b", "a": "import ring.b", "b": second}.items():
        (tmp_path / f"ring/{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert set(circle("ring")) == found
