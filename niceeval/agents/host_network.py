"""Gives an agent this machine's proxy and certificate authorities."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from niceeval.results.secret_names import secrets_in
from niceeval_sdk import AgentContext, Sandbox

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_AUTHORITIES = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE", "CODEX_CA_CERTIFICATE"),
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


async def variables(ctx: AgentContext) -> dict[str, str]:
    """The variables to give the agent. Under a limited network, the runner is the sandbox's proxy."""
    network = ctx.sandbox.network
    found = await _copy_authorities(ctx.sandbox) if network != "none" else {}
    proxies = proxy_variables(ctx.telemetry.endpoint if ctx.telemetry else "") if network == "open" else {}
    for secret in secrets_in(proxies):
        ctx.mask(secret)
    return found | proxies


def proxy_variables(*direct_urls: str) -> dict[str, str]:
    """The proxy variables in both cases, if any is set. Loopback and the hosts of `direct_urls` bypass it."""
    found = {name: value for name in _PROXIES if (value := _either_case(name))}
    if found:
        hosts = [
            _either_case("no_proxy"),
            "localhost",
            "127.0.0.1",
            *(urlsplit(u).hostname for u in direct_urls),
        ]
        found["no_proxy"] = "*" if hosts[0] == "*" else ",".join(dict.fromkeys(filter(None, hosts)))
    return found | {name.upper(): value for name, value in found.items()}


async def _copy_authorities(sandbox: Sandbox) -> dict[str, str]:
    """Copies in the certificates that this machine's variables name. Returns the variables for the copies."""
    variables: dict[str, str] = {}
    for name in _AUTHORITIES:
        try:
            # Such a file may hold a private key too.
            data = b"\n".join(_CERTIFICATE.findall(Path(os.environ[name]).read_bytes()))
        except (KeyError, OSError):
            continue
        path = f"{sandbox.home}/.niceeval/ca-{hashlib.sha256(data).hexdigest()[:8]}.pem"
        if data and path not in variables.values():
            await sandbox.write(path, data + b"\n")
        if data:
            variables[name] = path
    return variables


def _either_case(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")
