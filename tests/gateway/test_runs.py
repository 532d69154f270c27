"""Whole runs through a gateway, in bubblewrap, with an adapter that reports what its turn tells it to."""

import json

import pytest

from niceeval.results.flights import read_flight
from niceeval.testing import Reply, ScriptedModel, Tokens
from tests.support import pages
from tests.support.limits import run_capped
from tests.support.suites import Suite, wait_for
from tests.support.system import need

KEY = "sk-real-0123456789"

ADAPTER = '''
import json, os
from niceeval_sdk import Turn, define_sandbox_agent, events, serve

ASK = """
import json, os, sys, urllib.request
body = {"model": "m", "messages": [{"role": "user", "content": "x" * int(sys.argv[2])}]}
for _ in range(int(sys.argv[1])):
    request = urllib.request.Request(os.environ["URL"] + "/chat/completions", json.dumps(body).encode())
    request.add_header("Authorization", "Bearer " + os.environ["TOKEN"])
    try:
        urllib.request.urlopen(request).read()
    except urllib.error.HTTPError as error:
        sys.exit(error.read().decode())
"""

async def ask(ctx, times, size=1):
    done = await ctx.sandbox.run("python3", "-c", ASK, str(times), str(size), env=ctx.state["env"])
    if done.exit_code:
        raise RuntimeError(done.stderr)

def report(ctx, times):
    for _ in range(times):
        ctx.report_usage(input_tokens=100, output_tokens=10, requests=1)

async def setup(ctx):
    gateway = await ctx.gateway(os.environ["URL"], os.environ["HELD"])
    ctx.state["env"] = {"URL": gateway.url, "TOKEN": gateway.token}
    if ctx.eval_id == "a/in_setup":
        await ask(ctx, 1)
        report(ctx, 1)

async def send(input, ctx):
    told = json.loads(input.text)
    await ask(ctx, told.get("asks", 0), told.get("size", 1))
    report(ctx, told.get("reports", 0))
    ctx.state["late"] = told.get("late", 0)
    done = await ctx.sandbox.shell(told.get("run", ":"), env=ctx.state["env"])
    ctx.log(f"the key is {os.environ['HELD']}")
    return Turn(events=[events.message(done.stdout)], coverage="complete")

async def teardown(ctx):
    report(ctx, ctx.state.get("late", 0))

serve(define_sandbox_agent(name="a", version="1", setup=setup, send=send, teardown=teardown))
'''

EVALS = """
import json

def send(t, **told):
    return t.send(json.dumps(told))

@define_eval
async def honest(t):
    await send(t, asks=2, reports=2)

@define_eval
async def silent(t):
    t.check((await send(t, asks=2)).usage.total_tokens, equals(220))
    t.check((await send(t)).usage.total_tokens, equals(0))
    t.max_tokens(220)

@define_eval
async def too_few(t):
    (await send(t, asks=3, reports=1)).max_tokens(200)

@define_eval
async def too_many(t):
    await send(t, asks=1, reports=3)

@define_eval
async def late(t):
    await send(t, asks=1)
    await send(t, asks=2, reports=1, late=2)

@define_eval
async def in_setup(t):
    await send(t, asks=1, reports=1)

@define_eval
async def parallel(t):
    await asyncio.gather(send(t, asks=2, reports=2), send(t.new_session(), asks=3, reports=2))

@define_eval(limits=Limits(tokens=300))
async def runaway(t):
    await send(t, asks=50)

@define_eval(limits=Limits(cost=0.2))
async def spendthrift(t):
    await send(t, asks=50)

@define_eval
async def curious(t):
    look = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rh sk-real $HOME /tmp /workspace"
    await send(t, asks=1, run=look)
    t.check(t.reply, includes("TOKEN=niceeval-") & excludes("sk-real-0"))
    fetch = "python3 -c 'import sys, urllib.request as u; u.urlopen(sys.argv[1])'"
    urls = "https://answers.test/1", "https://answers.test/2", "$URL/files?key=$TOKEN"
    await send(t, run="; ".join(f"{fetch} {url}" for url in urls))
"""


def make(folder, url, network="'model'"):
    need("bwrap")
    suite = Suite.scripted(folder).write({"adapter.py": ADAPTER}).evals(EVALS)
    suite.config("pricing={'m': Price(input=1000, output=1000)}")
    agent = f"launch('../adapter.py', env={{'URL': {url!r}, 'HELD': 'sk-real-' + '0123456789'}})"
    return suite.experiment(f"model='m', sandbox=bubblewrap(network={network})", agent=agent)


@pytest.fixture(scope="module")
def model():
    with ScriptedModel(lambda _: Reply("ok", tokens=Tokens(100, 10)), api_key=KEY) as model:
        yield model


@pytest.fixture(scope="module")
def suite(tmp_path_factory, model):
    return make(tmp_path_factory.mktemp("suite"), model.openai_url)


@pytest.fixture(scope="module")
def first(suite, model):
    suite.run("exp", code=1)
    return suite.latest, suite.results, len(model.requests)


@pytest.mark.parametrize(
    ("name", "outcome", "requests", "warning"),
    [
        ("honest", "passed", 2, None),
        ("silent", "passed", 2, None),
        ("too_few", "failed", 3, "reported 110 tokens (100 input, 10 output), but the gateway counted 330"),
        ("too_many", "passed", 3, "reported 330 tokens"),
        ("late", "passed", 3, None),
        ("in_setup", "passed", 2, None),
        ("parallel", "passed", 5, "reported 440 tokens"),
        ("runaway", "failed", 3, None),
        ("spendthrift", "failed", 2, None),
        ("curious", "passed", 1, None),
    ],
)
def test_the_larger_count_is_billed_once(first, name, outcome, requests, warning):
    result = first[1][f"a/{name}"]
    assert (result.outcome, result.usage.total_tokens, result.usage.requests) == (
        outcome,
        110 * requests,
        requests,
    )
    assert (result.estimated_cost_usd, result.cost_complete) == (pytest.approx(0.11 * requests), True)
    assert [warning in each for each in result.warnings] == [True] * bool(warning)


def test_a_limit_stops_the_turn_before_the_next_request(first):
    run, results, requests = first
    assert [turn.status for turn in run.evidence(results["a/runaway"]).turns] == ["cancelled"]
    assert requests == 24


def test_refused_connections_are_stored_and_shown_and_the_key_is_not(first, suite):
    run, results, _ = first
    assert [(each.host, each.count) for each in results["a/curious"].refused_connections] == [
        ("answers.test", 2),
        ("127.0.0.1", 1),
    ]
    shown = suite.run("show", f"{run.id}/local/a/curious").output
    assert "Refused connections" in shown
    assert "answers.test:443  it is not on the list, 2 times" in shown
    assert not [file for file in run.folder.rglob("*") if file.is_file() and KEY in file.read_text()]


@pytest.mark.parametrize("again", [("rescore",), ("exp", "--cached", "local", "a/curious", "a/late")])
def test_a_result_that_is_reused_keeps_its_figures(first, suite, model, again):
    run, results, _ = first
    before = len(model.requests)
    suite.run(*again, *[run.id] * (again == ("rescore",)))
    assert suite.latest.id != run.id
    for id, now in suite.results.items():
        then = results[id]
        assert (now.outcome, now.spend, now.refused_connections) == (
            then.outcome,
            then.spend,
            then.refused_connections,
        )
    assert len(model.requests) == before


def test_a_sandbox_with_no_network_gets_no_gateway(tmp_path, model):
    suite = make(tmp_path, model.openai_url, "'none'")
    assert 'reaches no model. Use network="model"' in suite.run("exp", "local", "a/honest", code=3).output


def test_a_request_that_is_too_large_is_refused(tmp_path, model):
    suite = make(tmp_path, model.openai_url).evals(f"""
        @define_eval
        async def big(t):
            await t.send({json.dumps({"asks": 1, "size": 64 << 20})!r})
    """)
    assert "over 64 MiB, the limit" in run_capped(suite, "exp", code=3).output


def test_the_docs_adapter(tmp_path, model):
    need("bwrap")
    suite = Suite(tmp_path).write(pages.files("gateway.md"))
    suite.run("exp", "own", code=0, env=model.env)
    [result] = suite.latest.attempts
    assert result.usage.total_tokens == 110


def test_a_chat_has_a_gateway_too(suite):
    ran = suite.run("chat", "local", input='{"asks": 1}\n', code=0)
    assert "110 tokens" in ran.output
    assert "Unclosed" not in ran.output


def test_a_kill_and_a_resume_keep_what_the_gateway_counted_in_a_running_turn(tmp_path, model):
    suite = make(tmp_path, model.openai_url)
    suite.evals("""
        import json, os

        @define_eval(timeout=280)
        async def long(t):
            await t.send(json.dumps({"asks": 2, "run": os.environ.get("THEN", ":")}))
            t.succeeded()
    """)

    def counted():
        flights = (read_flight(run, ("local", "a/long", 1)) for run in tmp_path.glob(".niceeval/2*"))
        return any(each and each.result.estimated_cost_usd == 0.22 for each in flights)

    with suite.start("exp", env={"THEN": "sleep 280"}) as process:
        try:
            wait_for(counted, 240)
        finally:
            process.kill()
    assert (suite.latest.summary.estimated_cost_usd, suite.latest.summary.lost) == (0.22, 1)
    suite.run("exp", "--resume", code=0)
    [result] = suite.latest.attempts
    assert (result.usage.total_tokens, result.estimated_cost_usd, result.cost_complete) == (440, 0.44, False)
