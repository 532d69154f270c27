"""`define_eval(prepare=)`: slow set-up that runs once, and the copies that attempts start from."""

import sys
from types import ModuleType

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


def test_evals_that_prepare_in_the_same_words_get_their_own_files(suite):
    need("bwrap")
    source = """
        from niceeval import define_eval

        async def install(sandbox):
            await sandbox.upload("project")

        @define_eval(prepare=install)
        async def e(t):
            t.log((await t.sandbox.shell("cat name; [ ! -x name ] || echo x")).stdout)
            await t.send("[]")
            t.succeeded()
    """
    for name in "ab":
        suite.write({f"evals/{name}/task_eval.py": source, f"evals/{name}/project/name": name})
    suite.experiment("sandbox=bubblewrap()", agent=SANDBOXED)

    def found():
        suite.run("exp", code=0)
        return {id[0]: suite.latest.evidence(each).logs[0].text.strip() for id, each in suite.results.items()}

    assert found() == {"a": "a", "b": "b"}
    (suite.root / "evals/b/project/name").chmod(0o755)
    assert found() == {"a": "a", "b": "bx"}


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


MAKERS = """
import logging, string
LOG = logging.getLogger()
class Checkout:
    def __init__(self, commit):
        self.commit, self.me = commit, self
    async def run(self, sandbox):
        await sandbox.shell(self.commit)
    __call__ = run
class Slotted:
    __slots__ = ("commit",)
    def __init__(self, commit):
        self.commit = commit
def closing(value):
    async def prepare(sandbox):
        LOG.info(value)
    return prepare
def settings(value):
    class Settings:
        commit = value
    return Settings
LISTS = {"a": ["x"], "b": ["y"]}
"""


@pytest.fixture
def makers(tmp_path, monkeypatch):
    """A local module, with a function `packaged` that an installed package might have."""
    module = ModuleType("makers")
    module.__file__ = str(tmp_path / "makers.py")
    monkeypatch.setitem(sys.modules, "makers", module)
    exec(compile(MAKERS, module.__file__, "exec"), vars(module))
    exec(compile("packaged = lambda a: lambda sandbox: a", "/site-packages/a.py", "exec"), vars(module))
    return vars(module)


@pytest.mark.parametrize(
    "made",
    [
        "Checkout(commit).run",
        "Checkout(commit)",
        "closing(Checkout(commit))",
        "closing(Slotted(commit))",
        "closing(settings(commit))",
        "closing((*LISTS.values(), LISTS[commit]))",
        "packaged(commit)",
    ],
)
def test_functions_that_differ_only_in_what_they_hold_differ_in_digest(tmp_path, makers, made):
    a, again, b = (function_digest(eval(made, makers | {"commit": each}), tmp_path) for each in "aab")
    assert a == again != b


@pytest.mark.parametrize(
    ("made", "shared"),
    [("closing('a')", True), ("Checkout('a').run", True), ("closing(string.Template('a'))", False)],
)
def test_evals_share_a_digest_unless_it_holds_what_cannot_be_compared(tmp_path, makers, made, shared):
    one, other = (function_digest(eval(made, makers), tmp_path, owner) for owner in ("one", "other"))
    assert (one == other) == shared


def test_the_manuals_evals_load(suite):
    listed = suite.write(pages.files("services.md")).run("list", code=0).stdout
    assert "orders/migration" in listed
    assert "upgrade/upgrade" in listed
