"""Outgoing connections of the runner's proxy: direct, or through the host's own proxy."""

import asyncio
import base64
import ipaddress
import socket
from urllib.parse import SplitResult, unquote, urlsplit

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class OwnAddress(Exception):
    """A host stands for the runner's own machine, or for a link-local service beside it."""


def host_proxy(scheme: str, host: str, port: int) -> SplitResult | None:
    """The proxy that the runner's environment names for a host. Loopback never goes through one."""
    import urllib.request

    proxies = urllib.request.getproxies_environment()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or is_own(host) or urllib.request.proxy_bypass_environment(f"{host}:{port}"):  # type: ignore[attr-defined]
        return None
    return urlsplit(url if "://" in url else f"http://{url}")


def is_own(host: str) -> bool:
    """Whether a name or an address is loopback, link-local or unspecified."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified


async def dial(host: str, port: int, *, named: bool) -> Streams:
    """Connects to a host. Unless a list `named` it, it must not resolve to the runner's own machine."""
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [str(each[4][0]) for each in found]
    if not named and any(map(is_own, addresses)):
        raise OwnAddress
    # By address, so that a second look-up cannot give another answer.
    for address in addresses[:-1]:
        try:
            async with asyncio.timeout(5):
                return await asyncio.open_connection(address, port)
        except OSError:
            continue
    return await asyncio.open_connection(addresses[-1], port)


async def dial_proxy(proxy: SplitResult) -> tuple[Streams, str]:
    """Connects to the host's proxy, and gives the header line that signs in to it, if one is needed."""
    if proxy.scheme not in ("http", "https"):
        raise OSError(f"the runner's proxy is {proxy.scheme}, and only http and https proxies can be used")
    secure = proxy.scheme == "https"
    streams = await asyncio.open_connection(proxy.hostname, proxy.port or (443 if secure else 80), ssl=secure)
    if proxy.username is None:
        return streams, ""
    account = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return streams, f"Proxy-Authorization: Basic {base64.b64encode(account.encode()).decode()}\r\n"
