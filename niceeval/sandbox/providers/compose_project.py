"""A Docker sandbox that is a Compose project."""

import asyncio
import json
from functools import partial
from pathlib import Path
from shlex import join
from typing import Any

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.providers import compose_files, images
from niceeval.sandbox.providers.compose_files import Model
from niceeval.sandbox.providers.deployment import Deployment
from niceeval.sandbox.providers.docker_cli import Program, compose_program
from niceeval.sandbox.providers.engine import call
from niceeval.sandbox.providers.fetch import Fetch
from niceeval.sandbox.providers.leftovers import PROJECT_LABEL, remove_project
from niceeval.sandbox.waiting import finish

_SERVICE_LABEL = "com.docker.compose.service"
_PLAIN_BUILD = {"context", "dockerfile", "args", "target"}


class ComposeProject(Deployment):
    kind = "project"
    _model: Model

    def fetch_images(self, fetch: Fetch) -> str:
        self._model = model = compose_files.read_model(self.options)
        compose_files.make_private(model, self.request.run_id)
        if not self.options.network.open:
            compose_files.close_networks(model)
        self.hosts = compose_files.host_names(model)
        services: dict[str, Model] = model["services"]
        tags = {name: self._build(name, fetch) for name in services if "build" in services[name]}
        # A service may use an image by the name that another one builds it under.
        built = {services[name].get("image"): tag for name, tag in tags.items()}
        for name, service in services.items():
            service.pop("build", None)
            service["image"] = tags.get(name) or built.get(service["image"]) or service["image"]
            service["pull_policy"] = "missing"
            if "platform" not in service:
                images.ensure_pulled(self.api, service["image"], fetch)
        return str(services[self.options.service]["image"])

    def _build(self, name: str, fetch: Fetch) -> str:
        service = self._model["services"][name]
        build, recipe = compose_files.build_of(service), (service["build"], service.get("platform"))
        if build and service["build"].keys() <= _PLAIN_BUILD and "platform" not in service:
            return images.ensure_built(self.api, build, fetch)
        tag = images.tag_for((recipe, build and images.describe_files(build)))

        def build_with_compose() -> None:
            fetch.tell(f"building the service {name}")
            model = self._model | {"services": self._model["services"] | {name: service | {"image": tag}}}
            if (failure := fetch.run(self._compose(model, "build", name))) is not None:
                raise SandboxError(f"cannot build the service {name}:\n{failure}")

        return images.ensure_made(self.api, tag, build_with_compose)

    def _compose(self, model: Model, *words: str) -> Program:
        argv = [*compose_files.compose_command(self.options, self.request.id), *words]
        return Program(argv, compose_files.variables_of(self.options), json.dumps(model))

    async def start(self, image: str, pipes: Path | None) -> None:
        agents = self._model["services"][self.options.service]
        agents |= {"image": image, "container_name": self.request.id}
        compose_files.fit_agents_service(agents, self.options, self.env, self.mounts(pipes))
        # Not `--wait`, which takes a service that has done its job and exited for a failure.
        up = self._compose(self._model, "up", "--detach", "--no-build")
        waiting = asyncio.ensure_future(call("start the services", up.wait))
        try:
            failure = await asyncio.shield(waiting)
        except asyncio.CancelledError:
            # Compose must be gone before the removal, and the engine done with what it was asked for.
            up.stop()
            await finish(asyncio.gather(waiting, asyncio.sleep(1)), "stopping Compose")
            raise
        if failure is not None:
            raise SandboxError(await call("inspect the services", partial(self._explain, failure)))
        for each in await call("list the services", self._containers):
            name = each["Labels"][_SERVICE_LABEL]
            may_finish = name != self.options.service
            await self.wait_until_ready(each["Id"], f"the service {name}", may_finish=may_finish)

    def _explain(self, failure: str) -> str:
        causes = [failure.rpartition("\n")[2]]
        for each in self._containers():
            state = self.api.inspect_container(each["Id"])["State"]
            finished = (state["Status"], state["ExitCode"]) == ("exited", 0)
            if not finished and (problem := self.problem(each["Id"], state)):
                causes.append(f"the service {each['Labels'][_SERVICE_LABEL]} {problem}")
        return "\n".join(causes) if causes[1:] else f"Compose could not start the services:\n{failure}"

    def _containers(self, *labels: str) -> list[dict[str, Any]]:
        wanted = [f"{PROJECT_LABEL}={self.request.id}", *labels]
        return list(self.api.containers(all=True, filters={"label": wanted}))

    def find(self, service: str) -> str:
        if service not in self._model["services"]:
            raise SandboxError(
                f"there is no service {service!r}. These are: {', '.join(self._model['services'])}."
            )
        found = self._containers(f"{_SERVICE_LABEL}={service}")
        if not found:
            raise SandboxError(f"the service {service} has no container.")
        return str(min(found, key=lambda each: each["Names"])["Id"])

    def keep(self) -> str:
        return join([*compose_program(), "-p", self.request.id, "down", "--volumes", "--timeout", "0"])

    def remove(self) -> None:
        remove_project(self.api, self.request.id)
