"""Turns a task's environment into a sandbox provider, and names what of a task cannot be honoured."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from niceeval.agents.task_extensions import FIXTURE_KEY
from niceeval.model import UsageError
from niceeval.model.variables import expand, resolve
from niceeval.sandbox import Provider, SandboxError, docker
from niceeval.sandbox.providers.docker import Docker
from niceeval.tasks.config import MAIN_SERVICE, NetworkTable, read_text
from niceeval.tasks.folders import TEST_SCRIPT, Image, Step, Task

_LOG_VOLUMES = Path(__file__).with_name("log_volumes.yaml")
# Older compose files mount Harbor's folders of logs. A volume stands in for each, private to the attempt.
_LOG_FOLDERS = {"VERIFIER_LOGS": "verifier", "AGENT_LOGS": "agent", "ARTIFACTS": "artifacts"}


@dataclass(frozen=True)
class Policy:
    """What one phase may reach: these hosts or, with None, anything."""

    hosts: frozenset[str] | None

    @classmethod
    def of(cls, *tables: NetworkTable) -> Policy:
        """The policy of the first table that sets one."""
        table = next((each for each in tables if each.network_mode), None)
        return cls(frozenset(table.allowed_hosts) if table and table.network_mode != "public" else None)

    @property
    def option(self) -> Any:
        return True if self.hosts is None else sorted(self.hosts)

    def covers(self, other: Policy) -> bool:
        return self.hosts is None or (other.hosts is not None and other.hosts <= self.hosts)


def agent_policy(task: Task, step: Step) -> Policy:
    return Policy.of(step.agent, task.image.config)


def verifier_policy(task: Task, step: Step) -> Policy:
    return Policy.of(step.verifier, (step.verifier_image or task.image).config)


def agent_sandbox(task: Task, timeout_multiplier: float = 1) -> Provider:
    """The provider of the agent's container. Raises UsageError and SandboxError."""
    first = task.steps[0]
    agent = agent_policy(task, first)
    shared = [verifier_policy(task, step) for step in task.steps if not step.verifier_image]
    verifier = next((each for each in shared if not agent.covers(each)), None)
    network = agent.option
    if agent.hosts is None and any(each.hosts is not None for each in shared):
        # Only what goes through the proxy can be taken from the verifier.
        network = ["*"]
    networks = {"network": network, "eval_network": verifier and verifier.option}
    return _docker(task.image, timeout_multiplier, user=first.agent.user, **networks)


def verifier_sandbox(task: Task, step: Step, timeout_multiplier: float = 1) -> Provider:
    """The provider of a verifier's own container. Raises UsageError and SandboxError."""
    assert step.verifier_image
    policy = verifier_policy(task, step)
    networks = {} if policy.hosts is None else {"network": "none", "eval_network": policy.option}
    return _docker(step.verifier_image, timeout_multiplier, user=step.verifier.user, **networks)


def extensions(task: Task) -> dict[str, Any]:
    """The task's skills and MCP servers, as the adapter finds them in `ctx.fixture`."""
    table = task.image.config
    servers = [each.model_dump(include=set(type(each).model_fields)) for each in table.mcp_servers]
    return {FIXTURE_KEY: {"id": task.id, "skills_dir": table.skills_dir, "mcp_servers": servers}}


def refusals(task: Task) -> list[str]:
    """Each reason why the task cannot run as it is written."""
    reasons = list(_unsupported(task))
    try:
        agent_sandbox(task)
        for step in task.steps:
            resolve(step.verifier.env)
            if step.verifier_image:
                verifier_sandbox(task, step)
        for server in task.image.config.mcp_servers:
            for value in server.headers.values():
                expand(value)
    except (UsageError, SandboxError) as error:
        reasons.append(str(error).rstrip("."))
    return list(dict.fromkeys(reasons))


def _unsupported(task: Task) -> Iterator[str]:
    steps = task.steps
    for image in (task.image, *(step.verifier_image for step in steps if step.verifier_image)):
        if image.config.os == "windows":
            yield 'it needs Windows (os = "windows")'
        if image.config.gpus:
            yield f"it needs a GPU (gpus = {image.config.gpus})"
        if image.config.tpu is not None:
            yield "it needs a TPU (tpu)"
    if len({step.agent.user for step in steps}) > 1:
        yield "its steps run the agent as different users (steps.agent.user)"
    if len({agent_policy(task, step) for step in steps}) > 1:
        yield "its steps give the agent different networks (steps.agent.network_mode)"
    yield from _verifier_networks(task, [step for step in steps if not step.verifier_image])
    for step in steps:
        services = {each.service for each in step.artifacts} | {c.service for c in step.verifier.collect}
        for name in sorted(services - {MAIN_SERVICE}) if not task.image.compose else ():
            yield f"it collects from the service {name}, and has no compose file"
        script = next(
            (tests / TEST_SCRIPT for tests in step.tests[::-1] if (tests / TEST_SCRIPT).is_file()), None
        )
        if script and _has_windows_line_ends(script):
            file = script.relative_to(task.folder)
            yield f"{file} has Windows line endings (CRLF), with which no shell runs it. Save it with LF"


def _has_windows_line_ends(script: Path) -> bool:
    with script.open("rb") as file:
        return file.readline(4096).endswith(b"\r\n")


def _verifier_networks(task: Task, shared: Sequence[Step]) -> Iterator[str]:
    agent, online = agent_policy(task, task.steps[0]), {verifier_policy(task, step) for step in shared}
    online.discard(Policy(frozenset()))
    if len(online) > 1:
        yield "its steps give the verifier different networks (steps.verifier.network_mode)"
    elif not all(policy.covers(agent) for policy in online):
        yield (
            "its verifier's allowed_hosts leave out some of the agent's network, "
            'which needs environment_mode = "separate"'
        )


def _docker(image: Image, timeout_multiplier: float, **options: Any) -> Provider:
    table, env = image.config, resolve(image.config.env)
    if image.compose:
        logs = [_LOG_VOLUMES] if "HOST_" in read_text(image.compose) else []
        variables = env | _compose_variables(image)
        options |= {"compose": [image.compose, *logs], "service": MAIN_SERVICE, "variables": variables}
    provider = docker(
        image.prebuilt,
        dockerfile=image.dockerfile,
        env=env,
        workdir=table.workdir and posixpath.join("/", table.workdir),
        entrypoint=True,
        cpus=table.cpus,
        memory=table.memory_mb and f"{table.memory_mb}m",
        **options,
    )
    assert isinstance(provider, Docker)
    return replace(provider, default_workdir="/", build_timeout=table.build_timeout_sec * timeout_multiplier)


def _compose_variables(image: Image) -> dict[str, str]:
    """The variables that Harbor offers to compose files."""
    table = image.config
    variables = {
        "CONTEXT_DIR": image.folder,
        "MAIN_IMAGE_NAME": f"niceeval-task-{hashlib.sha256(bytes(image.folder)).hexdigest()[:16]}",
        "PREBUILT_IMAGE_NAME": image.prebuilt,
        "CPUS": table.cpus and f"{table.cpus:g}",
        "MEMORY": table.memory_mb and f"{table.memory_mb}M",
    }
    for name, folder in _LOG_FOLDERS.items():
        variables |= {f"HOST_{name}_PATH": f"{folder}-logs", f"ENV_{name}_PATH": f"/logs/{folder}"}
    return {name: str(value) for name, value in variables.items() if value}
