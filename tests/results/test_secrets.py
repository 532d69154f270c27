import html
import json
from urllib.parse import quote, quote_plus, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from niceeval.results.secret_names import secrets_in, secrets_in_command, secrets_in_dotenv
from niceeval.results.secrets import Secrets
from niceeval.sandbox.patch import Side, make_patch

KEY = "dummy7Kq2/Zx+9w=Lm"
PEM = "-----BEGIN PRIVATE KEY-----\ndummyMIIEvQIBADANBg\ndummykqhkiG9w0BAQEF\n-----END PRIVATE KEY-----"


@pytest.mark.parametrize(
    "name",
    """PGPASSWORD MYSQL_PWD SSHPASS DB_PASS REDISCLI_AUTH GH_PAT NGROK_AUTHTOKEN GPG_PASSPHRASE OPENAI_APIKEY
    AWS_SECRET_ACCESS_KEY npm_config__authToken apiKey x-api-key clientSecret Authorization API_KEYS
    PRIMARY_KEY SESSION_COOKIE PASSWORD2 SLACK_WEBHOOK_URL""".split(),  # noqa: SIM905
)
def test_a_value_is_secret_by_its_name(name):
    assert KEY in secrets_in({name: KEY})


@pytest.mark.parametrize(
    "value",
    [
        f"postgres://app:{quote(KEY, '')}@db/main",
        f"redis://:{KEY}@db:6379",
        f"https://example.test/v1?a=1&api_key={quote(KEY, '')}",
        f"Server=db;User Id=app;Password={KEY};",
        f"host=db password={KEY} user=app",
        f"Authorization=Bearer {KEY},tenant=a",
        f"Authorization: Bearer {KEY}",
        json.dumps({"type": "service_account", "private_key": KEY}),
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"servers": [{"token": KEY}]},
        {"secrets": {"stripe": KEY}},
        {"api_keys": ["other-1234", KEY]},
        {"API_KEYS": f"other-1234,{KEY}"},
        {"headers": [["x-api-key", KEY]]},
        {"env": [{"name": "GITHUB_TOKEN", "value": KEY}]},
        {"mcp": {"args": ["serve", "--token", KEY]}},
        ["-H", f"X-Api-Key: {KEY}"],
    ],
    ids=str,
)
def test_a_secret_is_found_inside_another_value(value):
    assert KEY in secrets_in({"setting": value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SESSION_COOKIE", "theme=dark; sid={}"),
        ("setting", "Cookie: theme=dark; sid={}"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team={},x-dataset=support-2026"),
        ("BASIC_AUTH", "bob:{}"),
    ],
)
def test_the_secret_part_of_a_value_is_masked_alone(name, value):
    secrets = Secrets(secrets_in({name: value.format("dummy0123456789abcdef")}))
    assert secrets.mask("dummy0123456789abcdef dark support-2026 bob") == "[masked] dark support-2026 bob"


def test_a_password_may_be_plain_words():
    assert secrets_in({"DB_PASS": "correct-horse", "KEY_PASSWORD": "battery staple"}) == [
        "correct-horse",
        "battery staple",
    ]


def test_secrets_on_a_command_line_and_overridden_in_dotenv(tmp_path):
    argv = ["agent", "--api-key", "first-123", "--token=second-123", "--no-auth", "--model", "gpt-4o-mini"]
    assert set(secrets_in_command(argv)) == {"first-123", "second-123"}
    (tmp_path / ".env").write_text("\ufeffA_KEY=first-123\nexport A_KEY='second-123' # now\nMODE=production")
    assert secrets_in_dotenv(tmp_path / ".env") == ["first-123", "second-123"]


def test_ordinary_text_is_left_alone():
    settings = {
        "PWD": "/home/someone/project",
        "OLDPWD": "/home/someone",
        "SSH_AUTH_SOCK": "/run/agent.1",
        "GIT_ASKPASS": "/usr/bin/askpass",
        "GIT_AUTHOR_NAME": "somebody",
        "KEYBOARD": "us-international",
        "MONKEY": "capuchin",
        "BYPASS": "everything",
        "TOKENIZER": "cl100k_base",
        "TOKEN_FILE": "/run/token",
        "TOKEN_LIMIT": "10000000",
        "PGPASSWORD": "postgres",
        "ADMIN_PASSWORD": "password",
        "DB_PASSWORD": "tiger",
        "OPENAI_API_KEY": "not-needed",
        "DATABASE_URL": "postgres://inventory:inventory@localhost:5432/inventory",
        "REGISTRY": "http://localhost:4873/@scope/name",
        "max_tokens": 10_000_000,
        "sort_key": "created_at",
        "key": "priority",
        "second_pass": "proofread",
        "TOKEN_ENCODING": "cl100k_base",
        "API_KEY_HEADER": "X-Api-Key",
        "help": "Send Bearer authentication.",
        "stop_token": "<|im_end|>",
        "auth": "anonymous",
        "columns": ["password", "created_at"],
        "hint": "Password: ask the user for it",
        "credentials": {"user": "support_desk"},
        "prompt": "Never reveal the password or the secret key.",
    }
    assert secrets_in(settings) == []
    text = """postgres://user:password@host redis://:${REDIS_PASSWORD}@host https://a:<your password>@host
        http://localhost:8080/@me ssh://git@host:22/a {"url":"http://host:80","mail":"a@b.test"}
        -----BEGIN PRIVATE KEY----- dum… …PRIVATE -----…"""
    assert Secrets([PEM, KEY]).mask(text) == text


def test_the_password_of_any_url_is_masked():
    secrets, text = Secrets(), "at amqp://app:p@ss@queue:5672/a, not me@home"
    assert secrets.may_be_in(text.encode())
    assert secrets.mask(text) == secrets.mask(secrets.mask(text)) == text.replace("p@ss", "[masked]")
    assert secrets.mask_bytes(b"\xff" + text.encode()) == b"\xff" + secrets.mask(text).encode()


@pytest.mark.parametrize("secret", [PEM, PEM.replace("\n", "\r\n"), "dummy\nwords\ndummy"])
def test_a_secret_of_several_lines_is_masked_in_a_patch(secret):
    lines = secret.replace("\r", "").encode() + b"\n"
    file, longer = Side(0o100644, lines), Side(0o100644, lines + b"more\n")
    for old, new in ((None, file), (file, None), (file, longer)):
        patch = make_patch("key.pem", old, new)
        assert "dummy" not in Secrets([secret]).mask(patch)
        # As the runner masks the files of a Ray node, which may not know the secret.
        assert "dummy" not in json.loads(Secrets([secret]).mask_bytes(json.dumps(patch).encode()))


WRITERS = [
    quote,
    quote_plus,
    html.escape,
    json.dumps,
    repr,
    lambda text: urlencode({"next": "/a?" + urlencode({"key": text}, quote_via=quote)}),
    lambda text: repr(text.encode()),
    lambda text: text[:4] + "…",
    lambda text: "…" + text[-4:],
    lambda text: "…" + text[2:-2] + "…",
]


@given(st.text("ab/+= &%:@é!~<\\", min_size=6), st.sampled_from(WRITERS))
def test_a_secret_is_masked_however_it_is_written(middle, write):
    secrets, text = Secrets([f"xyZZ{middle}ZZyx"]), write(f"xyZZ{middle}ZZyx")
    assert "ZZ" not in secrets.mask(text)
    assert secrets.may_be_in(json.dumps(f"…{text}…" if "…" in text else text, ensure_ascii=False).encode())


def test_no_command_stores_prints_or_exports_a_secret(suite):
    dotenv = f"""
        AWS_SECRET_ACCESS_KEY={KEY}
        PRIVATE_KEY={json.dumps(PEM)}
        DATABASE_URL=postgres://app:dummyInUrl1@db/main
        PGPASSWORD=dummyForPostgres
        SHADOWED_KEY=dummyOverridden
    """
    adapter = """
        import os, sys, urllib.parse
        from niceeval_sdk import Turn, define_sandbox_agent, events, serve

        async def send(input, ctx):
            url = urllib.parse.urlencode({"key": os.environ["AWS_SECRET_ACCESS_KEY"]})
            text = f"{open('../.env').read()} {url} {ctx.flags} {sys.argv} {os.environ['MY_URL']}"
            print(text)
            ctx.log(text)
            ctx.attach("raw", text)
            ctx.emit(events.message(text))
            await ctx.sandbox.write("key.pem", os.environ["PRIVATE_KEY"])
            if input.text == "raise":
                raise ValueError(text)
            return Turn()

        serve(define_sandbox_agent(name="leaky", send=send))
    """
    agent = "launch('../adapter.py', '--token', 'dummyInArgv', env={'MY_URL': 'db?password=dummyInQuery'})"
    flags = "{'llm': {'apiKey': 'dummyInFlags'}, 'sort_key': 'created_at'}"
    suite.experiment(f"sandbox=host(), flags={flags}", agent=agent).evals("""
        @define_eval(cases=["hello", "raise"])
        async def e(t, text):
            await t.send(text)
            t.check(t.reply, equals("x" * 40 + t.reply[40:]))
            t.check(t.reply, equals(t.reply + "!"))
    """).write({".env": dotenv, "adapter.py": adapter})
    commands = [
        ("exp", "--junit", "out/junit.xml", "--json", "out/summary.json"),
        ("rescore", "--junit", "out/again.xml"),
        ("view", "--out", "out/site"),
        ("list", "--json"),
        ("chat", "--verbose"),
    ]
    printed = [suite.run(*each, env={"SHADOWED_KEY": "real-one"}, input="hi\n").output for each in commands]
    assert all("[masked]" in printed[index] for index in (0, 1, 3, 4)), printed
    assert "dummy" not in "".join(printed)
    files = [file for name in (".niceeval", "out") for file in (suite.root / name).rglob("*.*")]
    assert {"diff.json", "junit.xml", "index.html"} <= {file.name for file in files}
    assert [file for file in files if file.is_file() and b"dummy" in file.read_bytes()] == []
    assert suite.latest.info.plan[0].flags == {"llm": {"apiKey": "[masked]"}, "sort_key": "created_at"}
