"""`exp --watch` on a terminal, with a real adapter that notes each turn and its own process."""

import os

import pytest

import niceeval
from niceeval.results import open_results
from niceeval.results.sides import find_sides
from tests.support.suites import Suite
from tests.support.terminals import on_terminal

ADAPTER = """
    import os
    import agent
    from niceeval_sdk import Turn, define_agent, events, serve

    def send(input, ctx):
        with open(os.environ["TURNS"], "a") as turns:
            print(os.getpid(), input.text, file=turns)
        return Turn(events=[events.message(agent.reply(input.text))], coverage="complete")

    serve(define_agent(name="a", version="1", send=send))
"""


class Watch:
    def __init__(self, suite, user, turns):
        self.suite, self.user, self._turns = suite, user, turns
        self.pids = []

    def settle(self):
        """What the next run printed, and the texts that the agent got in it."""
        shown = self.user.read_until("Watching.")
        lines = [line.split(" ", 1) for line in self._turns.read_text().splitlines()]
        self._turns.write_text("")
        self.pids += {int(pid) for pid, _ in lines} - set(self.pids)
        return shown, sorted(text for _, text in lines)

    def save(self, name, old, new):
        """Saves as editors do, by moving a new file into place."""
        file = self.suite.root / name
        assert old in file.read_text()
        (draft := file.with_name(f"{file.name}~")).write_text(file.read_text().replace(old, new))
        draft.replace(file)
        return self.settle()


@pytest.fixture
def suite(suite, tmp_path):
    (tmp_path / "turns").touch()
    suite.write({"adapter.py": ADAPTER, "agent.py": "def reply(text):\n    return text + '!'\n"})
    return suite.experiment(agent=f"launch('../adapter.py', env={{'TURNS': {str(tmp_path / 'turns')!r}}})")


def test_a_save_reruns_what_it_affects_and_no_more(suite, tmp_path):
    suite.write({"evals/rows.csv": "id,text\nx,row-x\ny,row-y\n"}).evals("""
        @define_eval
        async def greets(t):
            await t.send("hello")
            t.message_includes("hello!")
        @define_eval(cases=load_cases("rows.csv"))
        async def rows(t, case):
            await t.send(case["text"])
            assert t.reply.endswith("!")
    """)
    with on_terminal(suite, "exp", "--watch") as user:
        watch, file = Watch(suite, user, tmp_path / "turns"), "evals/a_eval.py"
        shown, sent = watch.settle()
        assert "In all: 3 passed" in shown and sent == ["hello", "row-x", "row-y"]
        first = suite.latest.id

        shown, sent = watch.save(file, '"hello!"', '"bye!"')
        assert "1 attempt rescored" in shown and "In all: 2 passed, 1 failed" in shown and not sent
        assert "A partial run: --watch" in shown and suite.results["a/greets"].reused_from == first

        shown, sent = watch.save(file, '"hello"', '"bye"')
        assert "In all: 3 passed" in shown and sent == ["bye"]
        assert watch.save("evals/rows.csv", "row-y", "row-z")[1] == ["row-z"]

        shown, sent = watch.save(file, 'endswith("!")', 'endswith("?")')
        assert "2 attempts rescored" in shown and "In all: 1 passed, 2 failed" in shown and not sent
        assert "No verdict until that is fixed" in watch.save(file, '("?")', '("?"')[0]
        shown, sent = watch.save(file, '("?"', '("?")')
        assert "In all: 1 passed, 2 failed" in shown and not sent
        assert len(watch.pids) == 1

        shown, sent = watch.save("agent.py", "!", "?")
        assert "In all: 2 passed, 1 failed\n  ✗ a/greets" in shown and len(sent) == 3 and len(watch.pids) == 2
        user.type("q\n")
        assert user.exit_code() == 1
    for pid in watch.pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    assert find_sides(open_results(suite.root), "local", "local")[0].summary.run_id == first
    assert not any(each.reused_from for each in niceeval.run(suite.root, cached=True).attempts)


def test_what_a_recording_does_not_hold_runs_live(suite, tmp_path):
    database = str(tmp_path / "db")
    suite.evals(f"""
        import sqlite3
        @define_eval
        async def reads(t):
            await t.send("reads")
            assert sqlite3.connect({database!r}).total_changes < 100
        @define_eval
        async def records(t):
            await t.send("records")
            t.check(await t.record("n", lambda: 1), equals(1))
        @define_eval
        async def stops(t):
            await t.send("first")
            assert t.reply == "wrong"
            await t.send("second")
    """)
    with on_terminal(suite, "exp", "--watch") as user:
        watch, file = Watch(suite, user, tmp_path / "turns"), "evals/a_eval.py"
        watch.settle()
        assert watch.save(file, "< 100", "< 200")[1] == ["reads"]
        assert watch.save(file, '"wrong"', '"first!"')[1] == ["first", "second"]
        shown, sent = watch.save(file, "lambda: 1", "lambda: 2")
        assert sent == ["records"] and "In all: 2 passed, 1 failed" in shown
        user.type("\n")
        assert len(watch.settle()[1]) == 4 and len(watch.pids) == 2
        user.type("\x03")
        assert user.exit_code() == 130


def test_an_agent_that_rewrites_its_own_file_does_not_run_for_ever(suite, tmp_path):
    agent = (
        f"def reply(text):\n    open({str(suite.root / 'state.txt')!r}, 'a').write('x')\n    return text\n"
    )
    suite.write({"agent.py": agent, "state.txt": "x"})
    suite.evals("@define_eval\nasync def e(t):\n    await t.send('hi')")
    with on_terminal(suite, "exp", "--watch") as user:
        user.read_until("may be out of date: state.txt")
        user.type("q\n")
        assert user.exit_code() == 0
    assert (suite.root / "state.txt").read_text() == "xxxx"


def test_neither_its_reports_nor_one_save_during_a_run_is_taken_for_an_output(suite, tmp_path):
    state, wanted = (str(suite.root / name) for name in ("state.txt", "evals/wanted.txt"))
    agent = f"""
        def reply(text):
            with open({state!r}, "a+") as state:
                state.write("x")
                if state.tell() == 4:  # as if someone saved it during the third run
                    open("{suite.root}/evals/" + "wan" + "ted.txt", "w").write("h")
            return text
    """
    suite.write({"agent.py": agent, "state.txt": "x", "evals/wanted.txt": "hi"}).evals(f"""
        @define_eval
        async def e(t):
            wanted = open({wanted!r}).read()
            await t.send("hi")
            t.message_includes(wanted)
    """)
    with on_terminal(suite, "exp", "--watch", "--junit", "out/junit.xml") as user:
        assert "junit.xml" not in user.read_until("No more runs start for state.txt.")
        shown, _ = Watch(suite, user, tmp_path / "turns").save("evals/wanted.txt", "h", "bye")
        assert "In all: 1 failed" in shown


def test_the_quickstart_is_rescored_through_its_recorded_database(tmp_path):
    suite = Suite.example("quickstart", tmp_path / "quickstart")
    (turns := tmp_path / "turns").touch()
    with on_terminal(suite, "exp", "local", "refunds/approved", "--watch") as user:
        watch = Watch(suite, user, turns)
        watch.settle()
        shown, _ = watch.save("evals/refunds_eval.py", "includes(1042)", "includes(1043)")
        assert "1 attempt rescored" in shown and "In all: 1 failed" in shown


def test_an_edit_to_an_assertion_spends_nothing_on_what_a_budget_kept_back(suite, tmp_path):
    suite.evals("""
        @define_eval
        async def first(t):
            await t.send("first")
            t.message_includes("!")
        @define_eval
        async def second(t):
            await t.send("second")
    """)
    with on_terminal(suite, "exp", "--watch", "--budget", 1) as user:
        watch = Watch(suite, user, tmp_path / "turns")
        assert watch.settle()[1] == ["first"], "an unknown cost stops a run that has a budget"
        shown, sent = watch.save("evals/a_eval.py", '"!"', '"?"')
        assert "In all: 1 failed, 1 never started" in shown and not sent
