"""Compose projects and the options of a container, on a real engine with the real Compose."""

import asyncio
import signal
import subprocess

import pytest

from niceeval.results.secrets import MASK
from niceeval.sandbox import SandboxError, docker, open_workspace
from tests.support.sandboxes import BUSYBOX, OTHER_USER, processes_with, wait_for
from tests.support.suites import finish

SANDBOXED = 'scripted(SCRIPTED_KIND="sandbox")'
KEY = {"SHOP_API_KEY": "made-up-4f9a7c21d0"}
SERVICES = """
services:
  main:
    environment: [FROM_FILE=$$literal, "FILLED=${GREETING}"]
    deploy: {resources: {limits: {cpus: "1", pids: 500}}}
    depends_on: {web: {condition: service_started}}
  web:
    build: {context: web, args: {PAGE: "${GREETING} $$5"}}
    container_name: shop
    ports: ["8080:80"]
    volumes: ["data:/data"]
    command: [sh, -c, "sleep 1; exec httpd -f -h /www"]
    healthcheck: {test: "nc 127.0.0.1 80 </dev/null", interval: 300ms, retries: 200}
  migrate:
    build: {context: web, labels: [built.by=compose]}
    command: [ls, /www/page]
volumes:
  data: {name: everyones}
"""


def left(engine):
    networks = [each for each in engine.api.networks() if each["Name"] not in ("bridge", "host", "none")]
    return [*engine.containers(), *networks, *(engine.api.volumes()["Volumes"] or ())]


def fetch(name):
    """Static BusyBox looks up a name only with nslookup."""
    address = f"$(nslookup -type=a {name}. | sed -n 's/^Address: //p' | tail -n 1)"
    return f"wget -qO- http://{address}/page"


@pytest.fixture
def project(tmp_path, monkeypatch):
    # Compose refuses conda-forge's buildx, which does not know its own version.
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    (tmp_path / "web").mkdir()
    (tmp_path / "web/Dockerfile").write_text(
        f'FROM {BUSYBOX}\nARG PAGE\nWORKDIR /www\nRUN echo "$PAGE" > page\n'
    )
    (tmp_path / "compose.yaml").write_text(SERVICES)
    (tmp_path / "more.yaml").write_text("services: {main: {environment: [SECOND=file]}}")
    return tmp_path


@pytest.mark.slow
async def test_each_attempt_has_services_of_its_own_that_lead_nowhere_else(project, engine):
    provider = docker(
        OTHER_USER,
        compose=[project / "compose.yaml", project / "more.yaml"],
        variables={"GREETING": "hello"},
        env={"OWN": "a $b"},
        memory="64m",
        cpus=0.5,
        network=False,
    )
    async with open_workspace(provider) as ws, open_workspace(provider) as other:
        shown = await ws.shell('echo "$FROM_FILE|$FILLED|$SECOND|$OWN|$PWD|$(id -u)"')
        assert shown.stdout == "$literal|hello|file|a $b|/app|1234\n"
        limits = engine.api.inspect_container(ws.id)["HostConfig"]
        assert (limits["Memory"], limits["NanoCpus"], limits["PidsLimit"]) == (64 << 20, 500_000_000, 500)

        web = await ws.service("web")
        assert (await web.read_bytes("page"), web.workdir) == (b"hello $5\n", "/www")
        await web.write_files({"page": "changed", "/data/mine": ""})
        assert (await ws.shell(fetch("web"))).stdout == "changed"
        assert (await other.shell(fetch("shop"))).stdout == "hello $5\n"
        assert not await (await other.service("web")).exists("/data/mine")
        assert (await (await ws.service("main", "4321")).shell("id -u; pwd")).stdout == "4321\n/app\n"
        with pytest.raises(SandboxError, match=r"no service 'db'. These are: main, migrate, web"):
            await ws.service("db")

        [network] = engine.api.networks(filters={"label": f"com.docker.compose.project={ws.id}"})
        assert network["Internal"]
        held = subprocess.check_output(["nsenter", "-t", str(engine.pid), "-n", "ip", "-4", "-o", "addr"])
        assert f"br-{network['Id'][:12]}" not in held.decode()
        assert limits["Dns"] == ["127.0.0.1"]

        def greet(reader, writer):
            writer.write(b"runner")
            writer.close()

        server = await asyncio.start_server(greet, "127.0.0.1")
        async with server, ws.forward(server.sockets[0].getsockname()[1]) as address:
            assert (await ws.run("nc", *address.split(":"))).stdout == "runner"
    assert left(engine) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("command: [sh, -c, 'echo no disk; exit 3']", r"(?s)service db exited with 3.*no disk"),
        (
            "command: [sleep, '600'], healthcheck: {test: 'echo cold; false', interval: 100ms, retries: 1}",
            r"service db failed its health check \(cold\)",
        ),
        ("network_mode: host", "db has network_mode: host, which a limited network cannot hold"),
        ("imgae: x", "cannot read .*compose.yaml.*imgae"),
    ],
)
async def test_a_service_that_does_not_start_is_named_and_nothing_stays(tmp_path, engine, other, cause):
    main = f"image: {BUSYBOX}, depends_on: {{db: {{condition: service_completed_successfully}}}}"
    main = main if "exit 3" in other else f"image: {BUSYBOX}"
    (tmp_path / "compose.yaml").write_text(
        f"services:\n main: {{{main}}}\n db: {{image: {BUSYBOX}, {other}}}"
    )
    with pytest.raises(SandboxError, match=cause):
        async with open_workspace(docker(compose=tmp_path / "compose.yaml", network=False)):
            pass
    assert left(engine) == []


@pytest.mark.slow
async def test_a_containers_options_and_a_build_that_needs_buildkit(tmp_path, engine):
    (tmp_path / "start").write_text('id -u > /tmp/started-as; exec "$@"\n')
    (tmp_path / "Dockerfile").write_text(f"""FROM {BUSYBOX}
        ARG WORD
        RUN --mount=type=tmpfs,target=/scratch echo "$WORD" > /word
        COPY start /start
        HEALTHCHECK --interval=200ms --retries=200 CMD test -s /tmp/started-as
        ENTRYPOINT ["sh", "/start"]
    """)
    options = {"build_args": {"WORD": "a b"}, "env": {"A": "$1"}, "workdir": "/new/place", "user": "dev"}
    async with open_workspace(docker(dockerfile=tmp_path / "Dockerfile", entrypoint=True, **options)) as ws:
        said = await ws.shell('cat /word /tmp/started-as; echo "$A"; touch mine; pwd; id -u')
        assert said.stdout == "a b\n0\n$1\n/new/place\n1234\n"
        assert (await ws.shell("ls /dev/niceeval")).exit_code == 1
        # The process that starts shells is replaced if the agent ends it.
        await ws.shell("kill -9 $(ps -o pid,args | awk '/at=[/]dev/ {print $1}')", as_root=True)
        assert [(await ws.run("id", "-u")).stdout for _ in range(2)] == ["1234\n"] * 2
    with pytest.raises(SandboxError, match=r"(?s)exited with 7.*bad settings"):
        async with open_workspace(docker(BUSYBOX, entrypoint=["sh", "-c", "echo bad settings; exit 7"])):
            pass
    assert left(engine) == []


@pytest.mark.slow
def test_an_evals_commands_in_a_service_are_replayed_and_kill_9_leaves_nothing(suite, project, engine):
    suite.write({"compose.yaml": SERVICES, "web/Dockerfile": (project / "web/Dockerfile").read_text()})
    provider = f'docker("{BUSYBOX}", compose="../compose.yaml", variables={{"GREETING": "hello"}}, env={KEY})'
    suite.experiment(f"sandbox={provider}", agent=SANDBOXED)
    source = """
        @define_eval
        async def e(t):
            await t.send("hi")
            t.log((await t.sandbox.shell("echo $SHOP_API_KEY")).stdout)
            t.check((await t.sandbox.service("web").shell("cat page")).stdout, includes("hello"))
    """
    suite.evals(source)
    suite.run("exp", code=0)
    [line] = suite.latest.evidence(suite.latest.attempts[0]).logs
    assert line.text == f"{MASK}\n"
    assert suite.run("rescore").code == 0
    suite.evals(source.replace('"web"', '"main"'))
    assert "in main, which was not recorded" in suite.run("rescore").output

    # Compose is still at work: it waits for a health check that never passes.
    stuck = SERVICES.replace("service_started", "service_healthy").replace("sleep 1;", "sleep 600;")
    suite.write({"compose.yaml": stuck})
    runner = suite.start("exp")
    try:
        wait_for(lambda: engine.api.containers() or runner.poll() is not None, "a service")
        name = engine.containers()[0]["Labels"]["com.docker.compose.project"]
    finally:
        runner.send_signal(signal.SIGKILL)
        finish(runner)
    wait_for(lambda: not (left(engine) or processes_with(f"-p\0{name}")), "the project to go")


@pytest.mark.slow
def test_the_fingerprint_follows_the_services_files_and_variables(project):
    def fingerprint(greeting="hello"):
        variables = {"GREETING": greeting}
        return docker(BUSYBOX, compose=project / "compose.yaml", variables=variables).fingerprint(project)

    first = fingerprint()
    (project / "notes").write_text("no service uses this")
    assert fingerprint() == first != fingerprint("hi")
    (project / "web/app.py").write_text("")
    assert fingerprint() != first


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"service": "web"}, "service=. needs compose="),
        ({"build_args": {"A": "1"}}, "needs something to build"),
        ({"workdir": "app"}, "must be an absolute path"),
        ({"env": {"PORT": 80}}, "PORT in docker.env=. must be text"),
        ({"env": ["A=1"]}, "takes a dict"),
        ({"env": {"A=B": ""}}, "cannot name a variable"),
        ({"entrypoint": "sh -c 'oops"}, "is not a command"),
    ],
)
def test_options_that_mean_nothing_are_refused(options, cause):
    with pytest.raises(SandboxError, match=cause):
        docker(**options)
