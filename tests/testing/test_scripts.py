import json
import re
import signal
import subprocess
import sys

import pytest

from niceeval.testing import Call, Conversation, Message, Reply, Result, Rule, Shell, load_script
from niceeval.testing.scripts import as_function
from tests.support.suites import finish

CALLED = Message("assistant", calls=(Call("look"),))
RESULT = Message("user", results=(Result("1", "seen"),))
RULES = [
    Rule("look", ["With the guide."], seen="guide"),
    Rule("look", [Reply(calls=[Call("look")]), "I have {output} it."]),
    Rule(replies=["Pardon?"]),
]
ASK = """
import json, os, sys, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]}).encode()
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
sys.exit(7)
"""


def answer(*messages, system="", script=RULES):
    messages = tuple(Message("user", m) if isinstance(m, str) else m for m in messages)
    return as_function(script)(Conversation("chat", "m", system, messages))


def cli(*arguments):
    argv = [sys.executable, "-m", "niceeval.testing", *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True, env={})


def test_rules_go_by_the_conversation_alone():
    assert answer("look").calls == [Call("look")]
    assert answer("look", CALLED, RESULT).text == "I have seen it."
    assert answer("look", system="A guide").text == "With the guide."
    assert answer("look", CALLED, RESULT, Message("assistant", "Done."), "thanks").text == "Pardon?"


def test_an_agents_own_note_does_not_restart_the_rule():
    assert (
        answer("look", CALLED, Message("user", "Reminder", results=RESULT.results)).text == "I have seen it."
    )


def test_a_rule_that_runs_out_says_so():
    with pytest.raises(LookupError, match="'look' has no reply number 3"):
        answer("look", CALLED, RESULT, CALLED, RESULT)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", b"- replies:\n    - calls: [{shell: ls}]\n"),
        ("bom.yml", b"\xef\xbb\xbf- replies:\r\n\r\n    - calls: [{shell: ls}]\r\n"),
        ("utf16.yaml", "- replies: [{calls: [{shell: ls}]}]".encode("utf-16")),
        ("a.json", b'[{"replies": [{"calls": [{"shell": "ls"}]}]}]'),
        ("tabs.JSON", b'\xef\xbb\xbf[\n\t{"replies": [\n\t\t{"calls": [{"shell": "ls"}]}\n\t]}\n]'),
        ("rules.py", b"script = [{'replies': [{'calls': [{'shell': 'ls'}]}]}]"),
        ("function.py", b"from niceeval.testing import *\ndef script(_): return Reply(calls=[Shell('ls')])"),
    ],
)
def test_each_kind_of_file_gives_the_same_script(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert answer("go", script=load_script(tmp_path / name)).calls == [Shell("ls")]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "a script is a list of rules"),
        ([{"wen": "a", "replies": ["b"]}], "rule 1 > wen: Unexpected"),
        ([{"when": "(", "replies": ["b"]}], "rule 1: '(' is not a regular expression"),
        ([{"replies": ["a", {"txt": "b"}]}], "rule 1 > replies > 2 > txt: Unexpected"),
        ([{"replies": [{"calls": [{"shel": "ls"}]}]}], "calls > 1 > shel: Unexpected"),
        ([{"replies": [{"calls": [{"path": "a"}]}]}], "calls > 1 > content: Field required"),
        ([{"replies": [{"tokens": {"reasoning": 1}}]}], "reasoning is a part of output"),
    ],
)
def test_a_mistake_in_a_script_is_placed(script, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        as_function(script)


def test_a_command_runs_beside_the_model_and_gives_its_exit_code(tmp_path):
    script, record = tmp_path / "model.yaml", tmp_path / "requests.jsonl"
    script.write_text("- replies: [Hello.]")
    done = cli(script, "--api-key", "mine", "--record", record, "--", sys.executable, "-c", ASK)
    assert (done.returncode, done.stdout) == (7, "Hello.\n"), done.stderr
    request = json.loads(record.read_text())
    assert (request["status"], request["tokens"]["output"]) == (200, 20)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.yaml", "", "a script is a list of rules"),
        ("broken.py", "def script(:", "invalid syntax"),
        ("fine.yaml", "- replies: [Hi.]", "Cannot run no-such-program"),
    ],
)
def test_the_command_refuses_without_a_traceback(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    done = cli(tmp_path / name, "--", "no-such-program")
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False), (
        done.stderr
    )


# Raises the signal named on stdin in a thread of its own, once the main thread has gone to sleep.
SIGNAL_IN_A_THREAD = """
import signal, sys, threading, time

def catch():
    number = int(sys.stdin.readline())
    time.sleep(0.3)
    signal.raise_signal(number)

threading.Thread(target=catch, daemon=True).start()
script = lambda conversation: "Hello."
"""


@pytest.mark.parametrize(
    ("number", "command", "code"),
    [(signal.SIGINT, [], 0), (signal.SIGTERM, ["--", "sh", "-c", "echo up; exec sleep 60"], 143)],
)
def test_a_signal_that_another_thread_catches_is_heard(tmp_path, number, command, code):
    (tmp_path / "model.py").write_text(SIGNAL_IN_A_THREAD)
    argv = [sys.executable, "-m", "niceeval.testing", tmp_path / "model.py", *command]
    process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline()
    assert finish(process, f"{number:d}\n", timeout=30).code == code
