"""Removes all that a Docker sandbox has made. Run as a script, it does so for a runner that was killed."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from docker import APIClient, from_env
from docker.errors import APIError, DockerException, NotFound

PROJECT_LABEL = "com.docker.compose.project"


def remove_container(api: APIClient, name: str) -> None:
    try:
        api.remove_container(name, force=True, v=True)
    except NotFound:
        pass
    except APIError as error:
        if error.status_code != 409:  # the engine is removing it already
            raise
        with suppress(NotFound):
            api.wait(name, condition="removed")


def remove_project(api: APIClient, name: str) -> None:
    """Removes a Compose project's containers, networks and volumes, without waiting for them to stop."""
    ours = {"label": f"{PROJECT_LABEL}={name}"}
    with ThreadPoolExecutor(8, "niceeval-remove") as pool:
        found = api.containers(all=True, filters=ours)
        list(pool.map(lambda each: remove_container(api, each["Id"]), found))
    for network in api.networks(filters=ours):
        with suppress(NotFound):
            api.remove_network(network["Id"])
    for volume in api.volumes(filters=ours)["Volumes"] or ():
        with suppress(NotFound):
            api.remove_volume(volume["Name"], force=True)


def _sweep(remove: Callable[[APIClient, str], None], name: str) -> None:
    # Again later, for what the engine was still creating.
    for pause in (0, 1, 3, 10):
        time.sleep(pause)
        with suppress(DockerException, OSError):
            remove(from_env().api, name)


if __name__ == "__main__":
    _sweep(remove_project if sys.argv[1] == "project" else remove_container, sys.argv[2])
