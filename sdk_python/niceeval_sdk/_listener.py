"""Where to listen and who may call, as the environment says."""

import contextlib
import ipaddress
import os
import socket
import ssl
import stat
from collections.abc import Iterator, Mapping

DEFAULT_ADDRESS = "127.0.0.1:7400"
_CERT, _KEY, _CLIENT_CA = "NICEEVAL_TLS_CERT", "NICEEVAL_TLS_KEY", "NICEEVAL_TLS_CLIENT_CA"


class CannotListen(Exception):
    """A setting is wrong. The message is all that the user needs."""


class Listener:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.address = env.get("NICEEVAL_LISTEN") or DEFAULT_ADDRESS
        self.token = env.get("NICEEVAL_TOKEN", "").strip()
        self.launched = env.get("NICEEVAL_LAUNCHED") == "1"
        self.tls = _tls(env)
        protected = self.tls and (self.token or env.get(_CLIENT_CA))
        self._may_be_public = bool(protected) or env.get("NICEEVAL_INSECURE") == "1"
        if not (self.token.isascii() and self.token.isprintable()):
            raise CannotListen("NICEEVAL_TOKEN must be printable ASCII, as it travels in a header.")

    @contextlib.contextmanager
    def bind(self) -> Iterator[socket.socket]:
        path = self.address.removeprefix("unix:") if self.address.startswith("unix:") else None
        try:
            bound = self._bind_tcp() if path is None else _bind_unix(path)
        except (OSError, UnicodeError) as error:
            raise CannotListen(
                f"cannot listen on {self.address}: {error}. Set NICEEVAL_LISTEN to another address."
            ) from None
        try:
            with bound:
                yield bound
        finally:
            if path:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def _bind_tcp(self) -> socket.socket:
        host, _, port = self.address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536):
            raise CannotListen(f"NICEEVAL_LISTEN is {self.address!r}, but must be HOST:PORT or unix:PATH.")
        found = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found)  # IPv4 first
        if not (ipaddress.ip_address(address[0]).is_loopback or self._may_be_public):
            raise CannotListen(
                f"refusing to listen on {self.address}, which other machines can reach, unprotected. "
                f"Set {_CERT} and {_KEY}, with NICEEVAL_TOKEN or {_CLIENT_CA}; "
                "or NICEEVAL_INSECURE=1 if something else guards it."
            )
        bound = socket.create_server(address, family=family)
        # Connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"{host}:{bound.getsockname()[1]}"
        return bound


def _bind_unix(path: str) -> socket.socket:
    # A socket that nobody answers was left by an adapter that died.
    with contextlib.suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(os.stat(path).st_mode):
            try:
                probe.connect(path)
            except ConnectionRefusedError:
                os.unlink(path)
    return socket.create_server(path, family=socket.AF_UNIX)


def _tls(env: Mapping[str, str]) -> ssl.SSLContext | None:
    cert, key, client_ca = env.get(_CERT), env.get(_KEY), env.get(_CLIENT_CA)
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise CannotListen(f"TLS needs both {_CERT} and {_KEY}, each the path of a PEM file.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["h2"])
    loading = f"{_CERT} and {_KEY}"
    try:
        context.load_cert_chain(cert, key, password="")
        if client_ca:
            loading = _CLIENT_CA
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise CannotListen(f"cannot load {loading}: {error}. Give paths of unencrypted PEM files.") from None
    return context
