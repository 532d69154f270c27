import re
from urllib.parse import unquote

from hypothesis import given
from hypothesis import strategies as st

from niceeval.model import Assertion
from niceeval.model.text import printable
from niceeval.reporters.github import workflow_commands
from niceeval.results.summary import summarize
from tests.support.limits import limit, run_capped
from tests.support.stored import attempt, info_for
from tests.support.suites import Suite


def commands(output):
    """The level, properties and message of each line that GitHub's runner would take for a command."""
    found = []
    for line in re.split("[\r\n]", output):
        if parts := re.fullmatch(r"\s*::([\w-]+) ?(.*?)::(.*)", line):
            pairs = (each.split("=", 1) for each in parts[2].split(",") if each)
            found.append((parts[1], {key: unquote(value) for key, value in pairs}, unquote(parts[3])))
        else:
            assert "##[" not in line
    return found


def annotated(results):
    info = info_for(results)
    return commands("\n".join(workflow_commands(summarize(info, results), info, ".")))


def miss(name, location, detail="no"):
    return attempt(
        name,
        "failed",
        assertions=[Assertion(name="c", outcome="failed", score=0, location=location, detail=detail)],
    )


@given(*[st.text("a:,%0A25=\n\r#[", min_size=1, max_size=12)] * 2)
def test_any_text_arrives_as_text(file, detail):
    assert annotated([miss("e", f"{file}:7", detail)]) == [
        ("error", {"file": printable(file), "line": "7", "title": "e failed"}, f"c\n{printable(detail)}")
    ]


def test_a_message_fits_what_github_keeps():
    ((_, _, message),) = annotated([miss("e", "a.py:1", "😀" * 9000)])
    assert len(message.encode("utf-16-le")) // 2 <= 4096


@limit("GitHub annotations", "10 lines with failures and 10 with errors; 2,000 characters each")
def test_misses_become_annotations_on_their_lines(tmp_path):
    (tmp_path / "checkout/.git").mkdir(parents=True)
    suite = Suite.scripted(tmp_path / "checkout/qa").evals("""
        @define_eval(cases=[{"id": n} for n in range(3)])
        async def each(t, case):
            t.check("hunter2hunter2", equals("x"))

        @define_eval
        async def raises(t):
            raise ValueError("no\\n::add-mask::e\\n  ::error::forged ##[error]forged")
    """)
    suite.evals("@define_eval\nasync def many(t):\n" + "    t.check(1, equals(2))\n" * 12, name="b")
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(tmp_path), "MY_API_KEY": "hunter2hunter2"}
    found = commands(run_capped(suite, "exp", code=3, env=env).output)
    assert [level for level, _, _ in found] == ["error"] * 10 + ["notice", "warning"]
    lines = (suite.root / "evals/a_eval.py").read_text().splitlines()
    for (_, place, _), title, code in (
        (found[0], "a/each/0 and 2 more failed", "t.check("),
        (found[-1], "a/raises errored", "raise ValueError"),
    ):
        assert (place["file"], place["title"]) == ("qa/evals/a_eval.py", title)
        assert code in lines[int(place["line"]) - 1]
    assert "[masked]" in found[0][2]
    assert found[0][2].endswith("Also: a/each/1, a/each/2")
    assert "3 more lines" in found[10][2]
    assert commands(suite.run("rescore", env=env | {"NICEEVAL_ANNOTATIONS": "0"}, code=3).output) == []
