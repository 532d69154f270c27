"""Reads Compose files, and makes of them a project that shares nothing with other attempts.

Compose itself merges the files and fills in variables. In the model that it gives, each `$` is doubled.
"""

import json
import os
import subprocess
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from niceeval.model.file_digests import file_digest
from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.providers.container_options import IDLE, RUN_LABEL, Build, ContainerOptions
from niceeval.sandbox.providers.docker_cli import compose_program, environment
from niceeval.sandbox.providers.images import context_files

Model = dict[str, Any]

_LIMITS = {"memory": "mem_limit", "cpus": "cpus"}

_models: dict[str, str] = {}
_reading = threading.Lock()


def variables_of(options: ContainerOptions) -> dict[str, str]:
    return dict(options.env) | dict(options.variables)


def compose_command(options: ContainerOptions, project: str) -> list[str]:
    """The start of a Compose command. Its first file comes on stdin."""
    folder = os.path.dirname(options.compose[0])
    return [*compose_program(), "--ansi=never", "-p", project, "--project-directory", folder, "-f", "-"]


def read_model(options: ContainerOptions) -> Model:
    """The files, merged over the base that `options` give the agent's service. It blocks."""
    for file in options.compose:
        if not os.path.isfile(file):
            raise SandboxError(f"docker(compose=) names {file}, which is not a file.")
    env = environment(variables_of(options))
    argv = [*compose_command(options, "niceeval"), *(f"--file={file}" for file in options.compose)]
    argv += ["config", "--format=json"]
    base = json.dumps(_base(options))
    with _reading:
        # Kept while nothing that it may rest on has changed, since asking takes a tenth of a second.
        key = ascii((argv, base, sorted(env.items()), _nearby_files(options)))
        if key not in _models:
            done = subprocess.run(argv, input=base.encode(), env=env, capture_output=True)
            if done.returncode:
                cause = done.stderr.decode(errors="replace").strip()[-2000:]
                raise SandboxError(f"cannot read {', '.join(options.compose)}: {cause}")
            _models[key] = done.stdout.decode()
    model: Model = json.loads(_models[key])
    if options.service not in (services := model.get("services") or {}):
        raise SandboxError(
            f"{options.compose[0]} has no service {options.service!r} for the agent to work in. "
            f"Set service= to one of: {', '.join(services) or 'it has none'}."
        )
    if options.build_args:
        if not (build := services[options.service].get("build")):
            raise SandboxError(f"docker(build_args=) is set, and the service {options.service} is not built.")
        build["args"] = build.get("args", {}) | escaped(dict(options.build_args))
    return model


def describe(options: ContainerOptions) -> str:
    """The merged files as text, or why they cannot be read."""
    try:
        return json.dumps(read_model(options))
    except SandboxError as error:
        return str(error)


def sources(options: ContainerOptions) -> list[Path]:
    """The Compose files, and the local files that their services are built from or given."""
    paths = {*map(Path, options.compose)}
    with suppress(SandboxError):  # each attempt reports it
        model = read_model(options)
        given = [each.get("file") for kind in ("configs", "secrets") for each in model.get(kind, {}).values()]
        for service in model["services"].values():
            paths.update(context_files(build) if (build := build_of(service)) else ())
            mounts = service.get("volumes", ())
            given += [each["source"] for each in mounts if each["type"] == "bind"]
        folder = Path(options.compose[0]).parent
        for path in (Path(_plain(each)) for each in given if each):
            inside = path.rglob("*") if path.is_dir() and path.is_relative_to(folder) else [path]
            paths.update(each for each in inside if each.is_file() and ".niceeval" not in each.parts)
    return sorted(paths)


def build_of(service: Model) -> Build | None:
    """How a service's image is built, if that is from a local folder."""
    build = service.get("build")
    if not build or not os.path.isabs(context := _plain(build["context"])):
        return None
    args = [(name, _plain(value)) for name, value in build.get("args", {}).items() if value is not None]
    file = Path(context, _plain(build.get("dockerfile") or "Dockerfile"))
    return Build(Path(context), file, tuple(sorted(args)), build.get("target"))


def make_private(model: Model, run_id: str) -> None:
    """Takes out the names and ports that attempts running together would fight over."""
    model.pop("name", None)
    for kind in ("networks", "volumes"):
        for each in model.get(kind, {}).values():
            if not each.get("external"):
                each.pop("name", None)
    for service in model["services"].values():
        service.pop("ports", None)
        service.pop("profiles", None)
        service["labels"] = service.get("labels", {}) | {RUN_LABEL: run_id}
        if alias := service.pop("container_name", None):
            for name, joined in service.get("networks", {}).items():
                service["networks"][name] = joined = joined or {}
                joined["aliases"] = [*joined.get("aliases", ()), alias]


def close_networks(model: Model) -> None:
    """Lets the services reach each other and nothing else, not even the host."""
    advice = "which a limited network cannot hold in. Remove that, or use network=True."
    for name, network in model.get("networks", {}).items():
        if network.get("external") or network.get("driver", "bridge") != "bridge":
            raise SandboxError(f"the Compose network {name} is external or no bridge, {advice}")
        network |= {"internal": True, "enable_ipv6": False}
        network["driver_opts"] = {"com.docker.network.bridge.inhibit_ipv4": "true"}
    for name, service in model["services"].items():
        mode = service.get("network_mode", "")
        if mode and mode != "none" and not mode.startswith("service:"):
            raise SandboxError(f"the service {name} has network_mode: {mode}, {advice}")
        if not mode:
            service["dns"] = ["127.0.0.1"]  # or the engine would look up other names from the host


def host_names(model: Model) -> tuple[str, ...]:
    """The names by which the services know each other."""
    names = set(model["services"])
    for service in model["services"].values():
        names.update(link.rpartition(":")[2] for link in service.get("links", ()))
        names.update([service["hostname"]] if service.get("hostname") else ())
        for joined in filter(None, service.get("networks", {}).values()):
            names.update(filter(None, [*joined.get("aliases", ()), joined.get("ipv4_address")]))
    return tuple(sorted(names))


def fit_agents_service(
    service: Model, options: ContainerOptions, env: Mapping[str, str], mounts: Iterable[tuple[Path, str]]
) -> None:
    """Applies `options` to the agent's service, and adds the runner's variables and read-only mounts."""
    service["environment"] = service.get("environment", {}) | escaped(dict(env))
    binds = [{"type": "bind", "source": str(at), "target": to, "read_only": True} for at, to in mounts]
    service["volumes"] = [*service.get("volumes", ()), *escaped(binds)]
    limits = service.get("deploy", {}).get("resources", {}).get("limits", {})
    if options.memory is not None:
        limits.pop("memory", None)
        service["mem_limit"] = service["memswap_limit"] = str(options.memory)
    if options.cpus is not None:
        limits.pop("cpus", None)
        service["cpus"] = options.cpus
    if limits:  # Compose wants the two places to agree, or only one to be used.
        limits |= {key: service.pop(old) for key, old in _LIMITS.items() if old in service}
    elif "deploy" in service:
        service["deploy"].get("resources", {}).pop("limits", None)
    if isinstance(options.entrypoint, tuple):
        service |= {"entrypoint": escaped(list(options.entrypoint)), "command": []}
    elif options.entrypoint:
        service["command"] = service.get("command") or IDLE
    elif not (service.get("command") or service.get("entrypoint")):
        service |= {"entrypoint": IDLE, "command": []}
        service.setdefault("healthcheck", {"disable": True})


def escaped(value: Any) -> Any:
    """A JSON value that Compose takes as it is."""
    return json.loads(json.dumps(value).replace("$", "$$"))


def _plain(text: str) -> str:
    return text.replace("$$", "$")


def _base(options: ContainerOptions) -> Model:
    service: Model = {"image": options.image} if options.image else {}
    if build := options.build:
        service["build"] = {"context": str(build.context)}
        if build.dockerfile.name != "Dockerfile":
            service["build"]["dockerfile"] = build.dockerfile.name
    return {"services": {options.service: escaped(service)} if service else {}}


def _nearby_files(options: ContainerOptions) -> list[str]:
    beside = Path(options.compose[0]).parent.iterdir()
    settings = [path for path in beside if ".env" in path.name or path.suffix in (".yaml", ".yml")]
    return [file_digest(path) for path in sorted({*map(Path, options.compose), *settings})]
