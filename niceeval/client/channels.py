"""gRPC connections to one address."""

from __future__ import annotations

import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from niceeval.model import Endpoint, TlsFiles, UsageError
from niceeval.protocol.v1.agent_pb2_grpc import AgentServiceStub

MAX_MESSAGE = 64 << 20
# Many servers and proxies allow 100 streams on a connection. An attempt holds one, and each turn another.
ATTEMPTS_PER_CONNECTION = 30

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE),
    ("grpc.max_send_message_length", MAX_MESSAGE),
    # Without this, channels to one address share a connection and its limit on streams.
    ("grpc.use_local_subchannel_pool", 1),
    # A Send is paid for. With no service config to give it a policy, gRPC repeats only a call that the
    # server never took, as when a proxy recycles its connection.
    ("grpc.enable_retries", 1),
    ("grpc.service_config_disable_resolution", 1),
    # Nothing reads these statistics, and every call would pay for them.
    ("grpc.enable_channelz", 0),
    # Only the address that the user named is contacted.
    ("grpc.enable_http_proxy", 0),
    # Together these notice a frozen peer, pinging no more often than stock servers allow.
    ("grpc.keepalive_time_ms", 300_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.ping_timeout_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
)


@dataclass(frozen=True, slots=True)
class Target:
    address: str
    token: str | None = field(default=None, repr=False)
    credentials: grpc.ChannelCredentials | None = None


class Connection:
    def __init__(self, target: Target) -> None:
        options: list[tuple[str, object]] = [*_OPTIONS]
        if target.address.startswith("unix:"):
            options.append(("grpc.default_authority", "localhost"))
        if target.credentials is None:
            self.channel = grpc.aio.insecure_channel(target.address, options)
        else:
            self.channel = grpc.aio.secure_channel(target.address, target.credentials, options)
        self.stub = AgentServiceStub(self.channel)  # type: ignore[no-untyped-call]
        self.auth = (("authorization", f"Bearer {target.token}"),) if target.token else ()
        self.attempts = 0


def targets(endpoint: Endpoint) -> list[Target]:
    """Reads the token and the certificates, so that a mistake in them shows before anything runs."""
    token = _token(endpoint.token_env) if endpoint.token_env else None
    names = endpoint.option_names
    for address in endpoint.addresses:
        if token and not (endpoint.tls or endpoint.insecure or is_local(address)):
            raise UsageError(
                f"the token for {address} would cross the network in the clear. "
                f"Add {names.tls}, or {names.insecure} if the network is trusted."
            )
    credentials = _credentials(endpoint.tls) if endpoint.tls else None
    return [Target(address, token, credentials) for address in endpoint.addresses]


def is_local(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return address.startswith("unix:") or host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _token(variable: str) -> str:
    token = os.environ.get(variable, "").strip()
    if not token:
        raise UsageError(f"the variable {variable} should hold the adapter's token, and is not set.")
    if not (token.isascii() and token.isprintable()):
        raise UsageError(f"the token in {variable} has characters that a header cannot carry.")
    return token


def _credentials(tls: TlsFiles) -> grpc.ChannelCredentials:
    ca, key, cert = _read(tls.ca), _read(tls.key), _read(tls.cert)
    # gRPC would say only that it cannot create a handshaker.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        problem = f"{tls.ca} holds no PEM certificate. Name the authority's certificate."
        if tls.ca:
            context.load_verify_locations(tls.ca)
        problem = f"{tls.cert} and {tls.key} are not a PEM certificate and its unencrypted key. Name a pair."
        if tls.cert:
            context.load_cert_chain(tls.cert, tls.key, password="")
    except ssl.SSLError:
        raise UsageError(problem) from None
    return grpc.ssl_channel_credentials(ca, key, cert)


def _read(path: Path | None) -> bytes | None:
    try:
        return None if path is None else path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
