"""What a sandbox may reach: the checked values of `network=` and `eval_network=`."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from niceeval.sandbox.errors import SandboxError

NetworkOption = bool | str | Sequence[str]

WEB_PORTS = (80, 443)
_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
# The last label starts with a letter, or "0x7f.1" would pass for a name and resolve as an address.
_NAME = re.compile(rf"(?:{_LABEL}\.)*(?=[a-z]){_LABEL}")


@dataclass(frozen=True)
class HostRule:
    """One entry of a list of hosts: a name, `*.name`, an address, a range of addresses or `*`."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: object) -> "HostRule":
        """Reads an entry. Raises ValueError if it is none of these."""
        if not isinstance(text, str):
            raise ValueError(text)
        host, port = text.strip().lower(), None
        if found := re.fullmatch(r"(\[.+\]|[^:]+):([0-9]{1,5})", host):
            host, port = found[1], int(found[2])
        host = host.removeprefix("[").removesuffix("]").removesuffix(".")
        if port is not None and not 0 < port < 65536:
            raise ValueError(text)
        if host == "*" or _NAME.fullmatch(host.removeprefix("*.")):
            return cls(host, port)
        return cls(str(ipaddress.ip_network(host) if "/" in host else ipaddress.ip_address(host)), port)

    @property
    def wild(self) -> bool:
        return self.host.startswith("*")

    def matches(self, host: str, port: int) -> bool:
        """Whether the entry covers a host, which is in lower case with no brackets or final dot."""
        if port not in ((self.port,) if self.port else WEB_PORTS) and self != ANY_HOST:
            return False
        if self.host == "*":
            return True
        if _NAME.fullmatch(host):
            return host.endswith(self.host[1:]) if self.wild else host == self.host
        try:
            return ipaddress.ip_address(host) in ipaddress.ip_network(self.host)
        except ValueError:
            return False


ANY_HOST = HostRule("*")


@dataclass(frozen=True)
class Network:
    """A sandbox's network. Unless `mode` is "open", the provider gives it loopback and nothing else."""

    mode: Literal["open", "model", "none"] = "open"
    hosts: tuple[HostRule, ...] = ()
    """What every process may reach through the runner's proxy."""
    eval_hosts: tuple[HostRule, ...] = ()
    """What the eval's own commands may reach besides."""

    @property
    def open(self) -> bool:
        return self.mode == "open"

    @classmethod
    def of(cls, network: NetworkOption, eval_network: NetworkOption | None = None) -> "Network":
        """Checks the two arguments of a provider. Raises SandboxError for a value that means nothing."""
        if network is True:
            if eval_network is not None and eval_network is not True:
                raise SandboxError(
                    "eval_network= adds to the agent's network, and network=True has no limit. "
                    'Remove it, or set network="model".'
                )
            return cls()
        if eval_network is True:
            more: tuple[HostRule, ...] = (ANY_HOST,)
        elif eval_network is None or eval_network is False or eval_network == "none":
            more = ()
        else:
            more = _rules("eval_network", eval_network, "True")
        if network is False or network == "none":
            return cls("none", (), more)
        hosts = () if network == "model" else _rules("network", network, 'True, False, "none", "model"')
        return cls("model", hosts, more)


OPEN = Network()


def _rules(name: str, given: object, words: str) -> tuple[HostRule, ...]:
    if not isinstance(given, list | tuple | set | frozenset):
        raise SandboxError(
            f'{name}={given!r} is not a network. Use {words} or a list of hosts, such as ["pypi.org"].'
        )
    rules = set()
    for entry in given:
        try:
            rules.add(HostRule.parse(entry))
        except ValueError:
            raise SandboxError(
                f"{entry!r} in {name}= is not a host. Write it with no scheme or path, like "
                '"pypi.org", "*.npmjs.org", "mirror.local:8080" or "10.0.0.0/24".'
            ) from None
    return tuple(sorted(rules, key=repr))
