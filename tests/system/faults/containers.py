"""Faults in containers, and what is left of them. A seed has its engine to itself while it runs."""

import os
import time
from contextlib import suppress

import docker
from docker.errors import APIError

SERVICE = "com.docker.compose.service"


class Containers:
    """Each fault returns False if there is nothing to hit yet."""

    def __init__(self, signs):
        """`signs` is the folder that each service has at /signs."""
        self._api, self._signs = docker.APIClient(os.environ["DOCKER_HOST"], timeout=200), signs

    def kill(self, role, fault):
        return self._hit(self._api.kill, self._running(role), fault)

    def kill_all(self, role):
        for container in (found := self._running(role)):
            with suppress(APIError):
                self._api.kill(container)
        return bool(found)

    def kill_busy_service(self, fault):
        """Kills a service while the eval runs a command in it."""
        busy = [sign.name for sign in self._signs.glob("?" * 12)]
        for name in busy:
            (self._signs / name).unlink(missing_ok=True)
        return self._hit(self._api.kill, busy, fault)

    def freeze_service(self, fault, seconds=None):
        def freeze(container):
            self._api.pause(container)
            if seconds:
                time.sleep(seconds)
                with suppress(APIError):
                    self._api.unpause(container)

        return self._hit(freeze, self._running("store"), fault)

    def any_unhealthy(self):
        time.sleep(0.05)
        return bool(self._api.containers(filters={"health": "unhealthy"}))

    def _running(self, role):
        return [
            each["Id"]
            for each in self._api.containers()
            if role == ("tunnel" if "-port-" in each["Names"][0] else each["Labels"].get(SERVICE, "main"))
        ]

    def _hit(self, action, containers, fault):
        with suppress(APIError):
            if containers:
                action(fault.pick(containers))
                return True
        time.sleep(0.05)
        return False


def left_in(api):
    """The name of each container, network and volume, with the call that removes it."""
    networks = {each["Name"] for each in api.networks()} - {"bridge", "host", "none"}
    return [
        *(
            (f"container {each['Names'][0]}", lambda each=each: api.remove_container(each, force=True))
            for each in api.containers(all=True)
        ),
        *((f"network {name}", lambda name=name: api.remove_network(name)) for name in networks),
        *(
            (f"volume {each['Name']}", lambda each=each: api.remove_volume(each["Name"]))
            for each in api.volumes()["Volumes"] or ()
        ),
    ]
