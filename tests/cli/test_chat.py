"""`niceeval chat`, through pipes and on a terminal."""

import json
import os
import pty
import select
import signal
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest

from niceeval.cli.talk.conversation import choose
from niceeval.model import InputOption
from tests.support.sdks import scripted_command
from tests.support.services import adapter_at
from tests.support.steps import ask, call, do, emit, end, say, script, usage
from tests.support.suites import Suite, finish, wait_for

SCRIPTED = scripted_command("python")
ENDLESS = script(say("working"), usage(7, 1), do("sleep", seconds=600))


def chat(suite, *lines, arguments=(), code=0, env=None):
    return suite.run("chat", *arguments, input="".join(f"{line}\n" for line in lines), code=code, env=env)


def shown(ran):
    """What it printed, less the lines that it echoed."""
    return [line[2:] for line in ran.stdout.splitlines() if line.startswith("  ")]


def data(ran):
    return [json.loads(line.removeprefix("data: ")) for line in shown(ran) if line.startswith("data: ")]


def test_it_shows_each_kind_of_event_and_what_the_turn_used(suite):
    suite.experiment('model="m"').config('pricing={"m": Price(input=1000, output=2000)}')
    steps = script(
        emit("thinking", text="hm"),
        call("look", {"q": 1}, "x" * 1000),
        emit("subagent.called", callId="s", name="helper"),
        say("inside", parentCallId="s"),
        emit("subagent.completed", callId="s", status="failed"),
        emit("compaction", reason="full"),
        emit("error", message="oops"),
        say("one\ntwo"),
        usage(100, 50),
        end(coverage="partial", coverageNote="a gap"),
    )
    _, *lines, used, _, unknown = shown(chat(suite, steps, "", "hello", "/quit", "never sent"))
    assert lines == [
        "thinking: hm",
        '→ look {"q": 1}',
        f'← completed "{"x" * 299}…',
        "→ subagent helper",
        "  ● inside",
        "← failed",
        "compacted: full",
        "error: oops",
        "● one",
        "  two",
    ]
    assert used.endswith("150 tokens, $0.20, events are missing: a gap]")
    assert unknown.endswith("tokens unknown]")
    assert not (suite.root / ".niceeval").exists()


def test_every_pending_request_is_answered_in_one_turn(suite):
    asking = script(
        ask("a", prompt="First?", action="rm", input={"path": "p" * 1000}),
        ask("b"),
        ask("c", options=(), prompt="Why?"),
        do("then", steps=[do("input")]),
        end("waiting"),
    )
    ran = chat(suite, asking, "sure", "DENY", "1", "because", arguments=["--verbose"])
    assert "p" * 1000 in ran.stdout
    assert "! Answer with one of approve, deny, or its number." in shown(ran)
    [[turn]] = data(ran)
    answers = [(each["requestId"], each["optionId"], each["text"]) for each in turn["responses"]]
    assert answers == [("a", "deny", None), ("b", "approve", None), ("c", None, "because")]


@pytest.mark.parametrize(
    ("text", "chosen"), [("2", "2"), ("3", "No"), ("never", "No"), ("NO", None), ("0", None)]
)
def test_an_answer_picks_one_option_or_none(text, chosen):
    options = [InputOption(id="2"), InputOption(id="no"), InputOption(id="No", label="Never")]
    assert getattr(choose(options, text), "id", None) == chosen


def test_the_adapter_gets_the_experiments_choices_and_a_session_until_new(suite):
    suite.experiment('model="m", reasoning_effort="low", flags={"a": 1, "b": 1}', name="other")
    options = ["other", "--flags", '{"b": 2}', "--fixture", '{"tenant": 7}', "-v"]
    remember, recall = script(do("capture", id="first"), do("context")), script(do("session"))
    [context], [same], [new] = data(chat(suite, remember, recall, "/new", recall, arguments=options))
    assert (context["model"], context["reasoningEffort"]) == ("m", "low")
    assert (context["flags"], context["fixture"]) == ({"a": 1, "b": 2}, {"tenant": 7})
    assert (same["id"], new["id"]) == ("first", None)


def test_the_agents_text_stays_text_and_secrets_are_masked(suite):
    text = "\x1b[2J\x1b]0;title\x07\rover [red]:smile:\u202e\n> fake"
    steps = script(say(text), do("mask", text="hunter2-hunter2"), say("hunter2-hunter2 sk-from-the-env"))
    ran = chat(suite, steps, env={"MY_API_KEY": "sk-from-the-env"})
    assert shown(ran)[1:4] == [
        r"● \x1b[2J\x1b]0;title\x07\rover [red]:smile:\u202e",
        "  > fake",
        "● [masked] [masked]",
    ]


def test_it_goes_on_after_an_exception_but_not_after_a_crash(tmp_path):
    source = """
        import os
        from niceeval_sdk import *

        def send(input, ctx):
            print("heard", input.text)
            return os._exit(9) if input.text == "crash" else Turn(data=1 / int(input.text))

        serve(define_agent(name="fragile", send=send))
    """
    suite = Suite(tmp_path).write({"chat.py": source})
    ran = chat(suite, "0", "2", arguments=["-v", "--", "chat.py"], code=3)
    assert "ZeroDivisionError" in ran.stdout and "in send" in ran.stdout
    assert data(ran) == [0.5] and "heard 2" in ran.stdout
    ran = chat(suite, "crash", "2", arguments=["--", "chat.py"], code=3)
    assert "exited with code 9" in ran.stdout and not data(ran)


def test_a_sandbox_agent_works_in_the_experiments_sandbox(suite):
    suite.experiment("sandbox=host()", agent='scripted(SCRIPTED_KIND="sandbox")')
    ran = chat(suite, "/diff", script(do("shell", script="echo hi > made.txt; pwd")), "/diff")
    assert "Nothing has changed." in shown(ran) and "added made.txt" in shown(ran) and "+hi" in ran.stdout
    [[result]] = data(ran)
    assert not os.path.exists(result["stdout"].strip())


def test_an_endpoint_needs_its_token_and_leave_to_use_a_sandbox(suite, tmp_path_factory):
    suite.experiment("sandbox=host()")
    path, env = tmp_path_factory.mktemp("s") / "s", {"T": "open-sesame"}
    with adapter_at(path, *SCRIPTED, NICEEVAL_TOKEN=env["T"], SCRIPTED_KIND="sandbox") as address:
        arguments = ["--endpoint", address]
        assert "--token-env" in chat(suite, arguments=arguments, code=3).stdout
        usual = {"NICEEVAL_TOKEN": env["T"]}
        assert "--allow-sandbox" in chat(suite, arguments=arguments, env=usual, code=2).stderr
        arguments += ["--token-env", "T"]
        ran = chat(suite, "hello open-sesame", arguments=["local", *arguments, "--allow-sandbox"], env=env)
        assert "● hello [masked]" in shown(ran)


def test_it_waits_for_room_at_a_full_endpoint(suite, tmp_path_factory):
    with adapter_at(tmp_path_factory.mktemp("s") / "s", *SCRIPTED, SCRIPTED_MAX_CONCURRENCY="1") as address:
        with suite.start("chat", "--endpoint", address) as first:
            assert "Talking to scripted" in first.stdout.readline()
            second = suite.start("chat", "--endpoint", address)
            waiting = second.stdout.readline()
            finish(first)
        assert "● at last" in shown(finish(second, "at last\n"))
        assert "busy" in waiting


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["locl"], 2, "local"),
        (["steps.py"], 2, "niceeval chat -- steps.py"),
        (["--flags", "[]"], 2, "JSON object"),
        (["--endpoint", "http://127.0.0.1:1"], 2, "not an address"),
        (["--", "./missing"], 3, "could not be started"),
    ],
)
def test_a_mistake_is_explained(suite, arguments, code, message):
    ran = chat(suite, arguments=arguments, code=code)
    assert message in ran.output and "Traceback" not in ran.output


def test_events_stream_and_ctrl_c_ends_a_piped_chat_with_its_usage(suite):
    process = suite.start("chat")
    try:
        print(ENDLESS, "never sent", sep="\n", file=process.stdin, flush=True)
        assert "  ● working\n" in iter(process.stdout.readline, "")
        process.send_signal(signal.SIGINT)
    finally:
        ran = finish(process)
    assert ran.code == 130 and "[cancelled" in ran.stdout and "8 tokens" in ran.stdout
    assert "never sent" not in ran.stdout and not ran.stderr


class Terminal:
    def __init__(self, keys, process):
        self.keys, self.process, self._unread = keys, process, b""

    def type(self, text):
        os.write(self.keys, text.encode())

    def signal(self, number):
        # Python's readline misses a signal that comes between its prompt and its wait for a key.
        state = Path(f"/proc/{self.process.pid}/stat")
        wait_for(lambda: not state.exists() or state.read_text().rpartition(") ")[2].startswith("S"))
        self.process.send_signal(number)

    def expect(self, *texts):
        def arrived():
            if select.select([self.keys], [], [], 0)[0]:
                self._unread += os.read(self.keys, 65536)
            return text in self._unread

        for text in map(str.encode, texts):
            wait_for(arrived)
            self._unread = self._unread.partition(text)[2]


@contextmanager
def terminal(suite):
    keys, tty = pty.openpty()
    modes = termios.tcgetattr(tty)
    process = suite.start("chat", stdin=tty, stdout=tty, stderr=tty, env={"TERM": "xterm", "NO_COLOR": "1"})
    try:
        yield Terminal(keys, process)
        assert termios.tcgetattr(tty) == modes, "the terminal is left as it was found"
    finally:
        process.kill()
        process.wait()
        os.close(keys)
        os.close(tty)


def test_on_a_terminal_ctrl_c_cancels_a_turn_then_a_question_then_the_chat(suite):
    with terminal(suite) as user:
        user.expect("> ")
        user.type(f"{ENDLESS}\n")
        user.expect("● working")
        user.signal(signal.SIGINT)
        user.expect("[cancelled", "8 tokens", "> ")
        user.type(f"{script(ask(), end('waiting'))}\n")
        user.expect("answer> ")
        user.signal(signal.SIGINT)
        user.expect("> ")
        user.type("ello\x01h\n")  # Ctrl-A goes to the line's start
        user.expect("● hello", "> ")
        user.signal(signal.SIGINT)
        assert user.process.wait(60) == 130


def test_a_chat_that_is_terminated_tears_its_attempt_down(tmp_path):
    source = """
        from niceeval_sdk import *
        serve(define_agent(name="tidy", send=print, teardown=lambda ctx: ctx.log("tidied")))
    """
    suite = Suite.scripted(tmp_path).write({"tidy.py": source}).experiment(agent='launch("../tidy.py")')
    with terminal(suite) as user:
        user.expect("> ")
        user.signal(signal.SIGTERM)
        user.expect("log: tidied")
        assert user.process.wait(60) == 130
