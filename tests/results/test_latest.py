"""Which run a name means."""

import json
import shutil

import pytest

from niceeval.results import compare, find_sides, open_results
from niceeval.view.site import Site
from tests.support.stored import attempts, store_run


def store(root, name, day, pattern="P P P", **changes):
    folder = store_run(root, name, attempts(pattern), evals=["e0", "e1", "e2"][: len(pattern.split())])
    info = json.loads((folder / "run.json").read_text()) | {"startedAt": f"2026-03-{day:02}T00:00:00Z"}
    (folder / "run.json").write_text(json.dumps(info | changes))
    return folder


def test_runs_are_in_the_order_in_which_they_began(tmp_path):
    store(tmp_path, "zebra", 1)
    shutil.copytree(first := store(tmp_path, "20260302T000000000Z-aaaaaa", 2), first.with_name("baseline"))
    (store(tmp_path, "20260303T000000000Z-bbbbbb", 3) / "run.json").write_text("{")
    store(tmp_path, "0-renamed", 4, suite="x" * 9000)
    found = [name[-6:] for name in open_results(tmp_path).run_ids()]
    assert found == ["enamed", "bbbbbb", "aaaaaa", "seline", "zebra"]


@pytest.mark.parametrize(
    ("pattern", "changes"),
    [
        ("F", {"settings": {"evals": ["e0"]}}),
        ("F", {"settings": {"tags": ["smoke"]}}),
        ("F F F", {"settings": {"failed": True}}),
        ("F F F", {"rescoredFrom": "full"}),
        ("F F -", {"completedAt": None}),
        ("F F E", {"interrupted": True}),
    ],
)
def test_an_experiments_name_means_its_newest_full_live_run(tmp_path, pattern, changes):
    store(tmp_path, "old", 1)
    store(tmp_path, "full", 2)
    store(tmp_path, "part", 3, pattern, **changes)
    results = open_results(tmp_path)
    found = compare(*find_sides(results, "old", "local"))
    assert found.b.run_id == "full"
    assert "A newer one, part," in found.notes[0]
    assert json.loads(Site(results.folder).document("index"))["latest"] == [["full", 0]]


def test_a_partial_run_is_no_baseline_for_a_full_one(tmp_path):
    store(tmp_path, "part", 1, "P", settings={"evals": ["e0"]})
    store_run(tmp_path, "new", attempts("P F F", experiment="other"))
    assert compare(*find_sides(open_results(tmp_path), "local", "other")).exit_code == 3
