import pytest

from niceeval.project import Suite
from niceeval.project.edits import eval_digests

FILES = {
    "experiments/x.py": "",
    "checks.py": "def polite(t): t.succeeded()",
    "evals/rows.csv": "id,text\nx,1\ny,2\n",
    "evals/a_eval.py": '''
from niceeval import define_eval, load_cases
from checks import polite
WORD = "hi"
CASES = [{"id": "p", "n": 1}, {"id": "q", "n": 2}]

@define_eval
async def one(t):
    """Greets."""
    await t.send(WORD)  # first

@define_eval(cases=CASES)
async def two(t, case):
    polite(t)

@define_eval(cases=load_cases("rows.csv"))
async def three(t, case):
    await t.send("three")
''',
}


@pytest.mark.parametrize(
    ("old", "new", "edited"),
    [
        ("# first", "\n\n# reworded", ""),
        ("Greets.", "Says hello.", ""),
        ("load_cases\n", "load_cases, launch\n", ""),
        ('"hi"', '"ho"', "one"),
        ('"n": 2', '"n": 3', "two/q"),
        ("t.succeeded()", "pass", "two/p two/q"),
        ("y,2", "y,3", "three/y"),
        ('"three"', '"3"', "three/x three/y"),
    ],
)
def test_an_edit_changes_only_the_digests_of_the_evals_that_it_touches(tmp_path, old, new, edited):
    def digests(folder, change):
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(change(text))
        with Suite(folder) as suite:
            return eval_digests(suite, suite.evals)

    before, after = digests(tmp_path / "a", str), digests(tmp_path / "b", lambda text: text.replace(old, new))
    assert [key.removeprefix("a/") for key in before if before[key] != after[key]] == edited.split()
