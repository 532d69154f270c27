"""A Docker sandbox that is one container."""

from pathlib import Path
from typing import Any

from niceeval.sandbox.errors import SandboxError
from niceeval.sandbox.providers import images
from niceeval.sandbox.providers.container_options import DEFAULT_IMAGE, IDLE, RUN_LABEL
from niceeval.sandbox.providers.deployment import Deployment
from niceeval.sandbox.providers.engine import Attachment, call
from niceeval.sandbox.providers.fetch import Fetch
from niceeval.sandbox.providers.leftovers import remove_container
from niceeval.sandbox.waiting import finish

# The first process ends when the runner's connection to its stdin does, unless told to stay, and the
# engine then removes the container. While it waits it reaps orphans.
_HOLD = "until (read -r keep && while :; do sleep 3600; done; true); do :; done"


class LoneContainer(Deployment):
    kind = "container"
    _lifeline: Attachment | None = None

    def fetch_images(self, fetch: Fetch) -> str:
        if build := self.options.build:
            return images.ensure_built(self.api, build, fetch)
        return images.ensure_pulled(self.api, self.options.image or DEFAULT_IMAGE, fetch)

    async def start(self, image: str, pipes: Path | None) -> None:
        what = f"start a container of {self.options.dockerfile or image}"
        await finish(call(what, lambda: self._start(image, pipes)), "starting a container", 300)
        if self.options.entrypoint:
            await self.wait_until_ready(self.request.id, "the container's entrypoint")

    def _start(self, image: str, pipes: Path | None) -> None:
        api, options, name = self.api, self.options, self.request.id
        process: dict[str, Any]
        if isinstance(options.entrypoint, tuple):
            process = {"entrypoint": list(options.entrypoint)}
        elif options.entrypoint:
            process = {"command": list(IDLE)}
        else:
            process = {"entrypoint": ["sh", "-c", _HOLD], "user": options.user, "stdin_open": True}
            process["healthcheck"] = {"test": ["NONE"]}
        api.create_container(
            image,
            name=name,
            **process,
            environment=self.env,
            labels={RUN_LABEL: self.request.run_id},
            host_config=api.create_host_config(
                # An entrypoint's output must outlast it, to say why it exited.
                auto_remove=not options.entrypoint,
                binds={str(at): {"bind": to, "mode": "ro"} for at, to in self.mounts(pipes)},
                network_mode=None if options.network.open else "none",
                mem_limit=options.memory,
                memswap_limit=options.memory,
                nano_cpus=int(options.cpus * 1e9) if options.cpus else None,
            ),
        )
        if not options.entrypoint:
            self._lifeline = Attachment(api.attach_socket(name, {"stdin": 1, "stdout": 1, "stream": 1}))
        api.start(name)

    def find(self, service: str) -> str:
        raise SandboxError(f"there is no service {service!r}. Services come from docker(compose=).")

    def keep(self) -> str:
        try:
            if self._lifeline:
                self._lifeline.socket.sendall(b"keep\n")
        except OSError:
            raise SandboxError(f"cannot keep {self.request.id}: it has stopped.") from None
        return f"docker rm -fv {self.request.id}"

    def remove(self) -> None:
        remove_container(self.api, self.request.id)

    def close(self) -> None:
        if self._lifeline:
            self._lifeline.close()
