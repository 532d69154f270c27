"""The record of a try in flight: what it shows, what it hides, and what it keeps at a kill."""

import random
import re
import shutil
from itertools import pairwise

from niceeval.model.events import Message
from niceeval.results import open_results, read_summary
from niceeval.results.flights import flight_file, read_flight
from niceeval.results.secrets import Secrets
from niceeval.results.split_secrets import SplitMasker
from tests.support.suites import Suite, wait_for

KEY = ("local", "a/slow", 1)
EVALS = """
import os, pathlib

async def until(name):
    while not os.environ.get("HURRY") and not pathlib.Path(os.environ["SIGNALS"], name).exists():
        await asyncio.sleep(0.05)

@define_eval
async def slow(t):
    pieces = ("it is zq81", "-hunter", "-55xk, and late-77-token")
    await t.send(script([say(each) for each in pieces], usage(costUSD=1.5), end()))
    await until("name")
    await t.send(script(do("mask", text="late-77-token"), say("named"), usage(costUSD=1), end()))
    await until("never")

@define_eval
async def then(t):
    await t.send(script(say("hi"), usage(costUSD=1), end()))
"""


def said(suite):
    results = open_results(suite.root)
    flight = results.run_ids() and read_flight(results.folder / results.run_ids()[0], KEY)
    events = flight.evidence.events if flight else []
    return [event.text for event in events if event.role == "assistant"]


def watch_and_kill(suite, signals, executor, *flags):
    suite.evals(EVALS).experiment("max_concurrency=1")
    env = {"SHOP_API_KEY": "zq81-hunter-55xk", "SIGNALS": str(signals)}
    with suite.start("exp", "--executor", executor, *flags, env=env) as process:
        try:
            wait_for(lambda: len(said(suite)) == 3, 240)
            assert said(suite) == ["it is [masked]", "[masked]", "[masked], and late-77-token"]
            assert (suite.latest.in_flight, suite.latest.lost) == ([KEY], [])
            (signals / "name").touch()
            wait_for(lambda: read_flight(suite.latest.folder, KEY).result.estimated_cost_usd == 2.5)
        finally:
            process.kill()
    killed = suite.latest
    assert b"late-77" not in (killed.folder / flight_file(KEY)).read_bytes()
    assert (killed.in_flight, killed.lost, killed.summary.estimated_cost_usd) == ([], [KEY], 2.5)
    assert killed.summary.experiments[0].usage.total_tokens == 30
    return env


def test_a_record_is_masked_and_keeps_the_spend_at_a_kill(tmp_path):
    suite = Suite.scripted(tmp_path / "suite")
    env = watch_and_kill(suite, tmp_path, "local")

    assert "budget of $2 is spent" in suite.run("exp", "--resume", "--budget", 2, env=env, code=3).output
    assert "errored  time unknown" in suite.run("show", "a/slow", code=0).stdout
    assert "≥$6.00" in suite.run("exp", "--resume", "--budget", 20, env=env | {"HURRY": "1"}, code=0).stdout
    done = suite.latest
    assert not (done.folder / "_live").exists()
    assert b"named" in (done.folder / "local/a/slow/a1/try1/events.json").read_bytes()
    stored = [event.text for event in done.evidence(done.attempts[0]).events if event.role == "assistant"]
    assert stored[:3] == ["it is [masked]", "[masked]", "[masked], and [masked]"]


def test_a_rescore_keeps_the_spend_at_a_kill_and_nothing_says_that_it_never_started(tmp_path):
    suite = Suite.scripted(tmp_path / "suite")
    watch_and_kill(suite, tmp_path, "local")
    killed = suite.latest
    printed = suite.run("rescore", "--junit", "junit.xml", code=3).stdout
    assert "≥$2.50" in printed and "2 with no result" in printed
    printed += suite.run("compare", killed.id, "latest").stdout + (suite.root / "junit.xml").read_text()
    assert "has no result for 2 attempts" in printed and "never started" not in printed
    shutil.rmtree(killed.folder)
    suite.run("rescore", code=3)
    for summary in (suite.latest.summary, read_summary(suite.latest.folder / "summary.json")):
        for totals in (summary, *summary.experiments):
            assert (totals.lost, totals.estimated_cost_usd, totals.usage.total_tokens) == (1, 2.5, 30)


def test_a_merge_keeps_the_spend_at_a_kill_once(tmp_path):
    suite = Suite.scripted(tmp_path / "suite")
    env = watch_and_kill(suite, tmp_path, "local", "--shard", "1/1")
    suite.run("merge", "latest", code=3)
    assert read_summary(suite.latest.folder / "summary.json").estimated_cost_usd == 2.5
    assert suite.latest.summary.estimated_cost_usd == 2.5
    assert "≥$6.00" in suite.run("exp", "--resume", env=env | {"HURRY": "1"}, code=0).stdout


def test_no_split_of_a_secret_shows_more_than_three_of_its_characters():
    secret, draw = "ZQ81XHUNTERW55K", random.Random(1)
    text = f"my key is {secret}, and again {secret}{secret} to the end of a text that goes on and on"
    secrets = Secrets([secret])
    for _ in range(300):
        cuts = [0, *sorted(draw.sample(range(1, len(text)), draw.randint(1, 20))), len(text)]
        events = [Message(text=text[a:b]) for a, b in pairwise(cuts)]
        growing = SplitMasker(secrets, growing=True)
        live = "".join(secrets.mask(growing.mask([event])[0].text) for event in events)
        stored = "".join(secrets.mask(event.text) for event in SplitMasker(secrets).mask(events))
        assert stored.replace("[masked]", "") == text.replace(secret, "")
        assert re.sub(r"\[masked\]|Z(Q8?)?", "", live) == text.replace(secret, "")
