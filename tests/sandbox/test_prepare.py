"""`define_eval(prepare=)`: slow set-up that runs once, and the copies that attempts start from."""

import pytest

from niceeval.project.function_digests import function_digest
from tests.support import pages
from tests.support.suites import Suite
from tests.support.system import need

SANDBOXED = 'scripted(SCRIPTED_KIND="sandbox")'

EVALS = """
    from pathlib import Path

    VERSION = "1"

    async def install(sandbox):
        with open(Path(__file__).parents[2] / "log", "a") as log:
            log.write(".")
        await sandbox.upload("project")
        await sandbox.write_files({"note": Path(__file__).with_name("note").read_text()})
        await sandbox.shell(f"echo {VERSION} > ~/version; ln -s note link")

    @define_eval(prepare=install, cases=[1, 2, 3])
    async def e(t, case):
        found = await t.sandbox.shell("cat count link ~/version; echo $(ls)")
        t.log(found.stdout)
        t.check(found.stdout, includes("fresh"))
        await t.send(script(do("shell", script="echo used > count")))
        t.check([change.path for change in t.sandbox.diff], equals(["count"]))
"""


@pytest.fixture
def suite(tmp_path):
    return Suite.scripted(tmp_path / "suite")


def test_it_runs_once_until_it_or_its_files_change(suite, isolated, tmp_path, temporary):
    provider, engine = isolated
    suite.write({"evals/project/count": "fresh\n", "evals/note": "a\n"})
    suite.experiment(f"sandbox={provider}", agent=SANDBOXED).evals(EVALS)

    def run(*arguments):
        """How often it has run, and what the first attempt found."""
        suite.run(*arguments, code=0)
        [found] = [line.text for line in suite.latest.evidence(suite.latest.attempts[0]).logs]
        return len((tmp_path / "log").read_text()), found.split()

    assert suite.run("prepare", code=0).output.count("ready   prepare= of a/e") == 1
    assert run("exp") == (1, ["fresh", "a", "1", "count", "link", "note"])
    suite.evals(EVALS.replace("[1, 2, 3]", "[1]"))
    assert run("exp")[0] == 1
    # The attempt that is reused here never read the file itself.
    suite.write({"evals/note": "b\n"})
    assert run("exp", "--cached") == (2, ["fresh", "b", "1", "count", "link", "note"])
    suite.write({"evals/project/more": ""})
    assert run("exp") == (3, ["fresh", "b", "1", "count", "link", "more", "note"])
    assert "Deleted 3 prepared sandboxes." in suite.run("clean", "--prepared", code=0).output
    assert not (
        engine.api.images("niceeval-prepared") if engine else [*temporary.parent.rglob("snapshots/*")]
    )
    assert run("rescore")[0] == 3


def test_a_failure_is_paid_for_once_and_errors_each_attempt(suite, tmp_path):
    need("bwrap")
    suite.experiment("runs=3", agent=SANDBOXED).evals(f"""
        async def install(sandbox):
            open({str(tmp_path / "log")!r}, "a").write(".")
            await sandbox.shell("echo no registry >&2; exit 4")

        @define_eval(prepare=install)
        async def e(t):
            await t.send("hi")
    """)
    suite.run("exp", code=3)
    assert (tmp_path / "log").read_text() == "."
    for attempt in suite.latest.attempts:
        assert "a_eval.py:7: prepare failed" in attempt.error
        assert "exited with 4:\nno registry" in attempt.error


def test_a_provider_with_no_snapshots_prepares_each_attempt_for_its_case(suite):
    suite.experiment("sandbox=host()", agent=SANDBOXED).evals("""
        async def install(sandbox, case):
            await sandbox.write_files({"case": case})

        @define_eval(prepare=install, cases=["a", "b"])
        async def e(t, case):
            t.check(await t.sandbox.read_text("case"), equals(case))
    """)
    suite.run("exp", code=0)


SOURCE = """
import functools
PACKAGES = ["left"]
UNUSED = 1
def command(flag="-q"):
    return "install " + flag + " ".join(each for each in PACKAGES)
def make(branch):
    async def prepare(sandbox, depth):
        await sandbox.shell(command() + branch)
    return prepare
prepare = functools.partial(make("main"), depth=1)
"""


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("UNUSED = 1", "\n\n# moved down\nUNUSED = 2", True),
        ('"left"', '"right"', False),
        ('"-q"', '"-v"', False),
        ('"install "', '"add "', False),
        ('"main"', '"next"', False),
        ("depth=1", "depth=2", False),
        (".shell(", ".run(", False),
    ],
)
def test_a_functions_digest_follows_only_what_it_refers_to(tmp_path, old, new, same):
    def digest(source):
        exec(compile(source, str(tmp_path / "a.py"), "exec"), names := {})
        return function_digest(names["prepare"], tmp_path)

    assert (digest(SOURCE) == digest(SOURCE.replace(old, new))) == same


def test_the_manuals_evals_load(suite):
    listed = suite.write(pages.files("services.md")).run("list", code=0).stdout
    assert "orders/migration" in listed
    assert "upgrade/upgrade" in listed
