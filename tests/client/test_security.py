"""Tokens, TLS, and what the user is told when an endpoint cannot be used."""

import re
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from niceeval import Tls
from niceeval import endpoint as define_endpoint
from niceeval.client.channels import targets
from niceeval.model import UsageError
from tests.client.helpers import HELLO_EVAL, documented, endpoint, point, substitute
from tests.support.sdks import SDKS

TOKENS = {"RIGHT": "the-right-token", "WRONG": "the-right-token-not"}


def identity(pem, name):
    return {"NICEEVAL_TLS_CERT": getattr(pem, name), "NICEEVAL_TLS_KEY": getattr(pem, f"{name}_key")}


def run_all(suite, ways):
    """`ways` has an agent and the message that it must cause, or None if it must work, by experiment."""
    point(suite.evals(HELLO_EVAL), {name: agent for name, (agent, _) in ways.items()}, "runs=3")
    ran = suite.run("exp", env=TOKENS, code=3)
    run = suite.latest
    for name, (_, message) in ways.items():
        said = [problem for problem in run.info.problems if f"experiments/{name}.py" in problem]
        outcomes = [attempt.outcome for attempt in run.attempts if attempt.experiment == name]
        if message is None:
            assert (said, outcomes) == ([], ["passed"] * 3), name
        else:
            assert (len(said), outcomes) == (1, []), name
            assert re.search(message, said[0], re.DOTALL), said[0]
            assert ran.output.count(f"experiments/{name}.py") == 1
    assert run.info.warnings == []
    assert "Traceback" not in ran.output
    stored = "".join(file.read_text() for file in run.folder.rglob("*.json*"))
    assert TOKENS["RIGHT"] not in ran.output + stored


def test_each_sdk_lets_in_only_the_right_token_and_certificates(suite, serve, pem):
    ca, ways = f"ca={pem.ca!r}", {}
    client, stranger = (
        f"cert={getattr(pem, n)!r}, key={getattr(pem, n + '_key')!r}" for n in ("client", "stranger")
    )
    for sdk in SDKS:
        # As a token read from a file often ends.
        plain = serve(sdk, NICEEVAL_TOKEN=TOKENS["RIGHT"] + "\n")
        secure = serve(sdk, NICEEVAL_TOKEN=TOKENS["RIGHT"], **identity(pem, "server"))
        mutual = serve(sdk, NICEEVAL_TLS_CLIENT_CA=pem.ca, **identity(pem, "server"))
        assert plain.health() == "SERVING"
        for name, (served, options, message) in {
            "token": (plain, "token_env='RIGHT'", None),
            "wrong_token": (plain, "token_env='WRONG'", "refused the token in WRONG"),
            "no_token": (plain, "", "wants a token"),
            "tls": (secure, f"token_env='RIGHT', tls=Tls({ca})", None),
            "tls_wrong_token": (secure, f"token_env='WRONG', tls=Tls({ca})", "refused the token"),
            "unwanted_tls": (plain, f"tls=Tls({ca})", "does not serve TLS"),
            "no_tls": (secure, "", "may want TLS"),
            "system_ca": (secure, "tls=True", "unknown authority"),
            "other_ca": (secure, f"tls=Tls(ca={pem.other_ca!r})", "unknown authority"),
            "mutual": (mutual, f"tls=Tls({ca}, {client})", None),
            "no_certificate": (mutual, f"tls=Tls({ca})", "may want a client certificate"),
            "stranger": (mutual, f"tls=Tls({ca}, {stranger})", "may want a client certificate"),
        }.items():
            ways[f"{sdk}_{name}"] = endpoint(served, options=options), message
    run_all(suite, ways)


def test_a_bad_server_gets_one_message(suite, serve, pem, stack, tmp_path):
    web = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler))
    threading.Thread(target=web.serve_forever, daemon=True).start()
    stack.callback(web.shutdown)
    # Bound, so that nothing else takes the port, but not listening.
    closed = stack.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    nobody, tls = f"endpoint('127.0.0.1:{closed.getsockname()[1]}')", f"tls=Tls(ca={pem.ca!r})"
    refused = r"nobody.py, experiments/nobody_too.py: no adapter .* 5 s \(connection refused\).\nStart it"
    ways = {
        "nobody": (nobody, refused),
        "nobody_too": (nobody, refused),
        "no_socket": (f"endpoint('unix:{tmp_path}/s')", "no such file"),
        "web": (f"endpoint('127.0.0.1:{web.server_port}')", "be no adapter"),
        "expired": (endpoint(serve("go", **identity(pem, "expired")), options=tls), "has expired"),
        "elsewhere": (endpoint(serve("go", **identity(pem, "elsewhere")), options=tls), "for another host"),
    }
    run_all(suite, ways)


def test_unusable_settings_are_found_before_any_connection(pem, monkeypatch):
    monkeypatch.setenv("GOOD", "token")
    monkeypatch.setenv("ODD", "tökén")
    monkeypatch.delenv("UNSET", raising=False)
    for options, message in [
        ({"token_env": "GOOD"}, "would cross the network in the clear"),
        ({"token_env": "UNSET", "tls": True}, "UNSET should hold the adapter's token"),
        ({"token_env": "ODD", "tls": True}, "a header cannot carry"),
        ({"tls": Tls(ca=pem.ca + ".gone")}, "cannot be read: No such file"),
        ({"tls": Tls(ca=pem.client_key)}, "holds no PEM certificate"),
        (
            {"tls": Tls(cert=pem.client, key=pem.stranger_key)},
            "not a PEM certificate and its unencrypted key",
        ),
    ]:
        with pytest.raises(UsageError, match=message):
            targets(define_endpoint("bot.invalid:7400", **options))
    assert targets(define_endpoint("bot.invalid:7400", token_env="GOOD", insecure=True))[0].token == "token"


def test_the_documented_experiments_run(suite, serve, pem):
    first, second = (serve("go", NICEEVAL_TOKEN="a-shared-token") for _ in range(2))
    mutual = serve("go", NICEEVAL_TLS_CLIENT_CA=pem.ca, **identity(pem, "server"))
    shutil.copytree(Path(pem.ca).parent, suite.root / "certs")
    addresses = {
        "127.0.0.1:7400": first.address,
        "127.0.0.1:7401": first.address,
        "127.0.0.1:7402": second.address,
        "bot.internal:7400": mutual.address,
    }
    point(suite.evals(HELLO_EVAL), {})
    for source in substitute("\0".join(documented("python")), addresses).split("\0"):
        suite.write({source.splitlines()[0].removeprefix("# "): source})
    suite.run("exp", env={"ADAPTER_TOKEN": "a-shared-token"}, code=0)
    assert [attempt.experiment for attempt in suite.latest.attempts] == ["mutual", "replicas", "shared"]
