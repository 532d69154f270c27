"""Puts a failed Describe into words: the address, the cause and the next step."""

from __future__ import annotations

import re

import grpc

from niceeval.client.channels import Target
from niceeval.model import Endpoint, OptionNames
from niceeval.model.text import shorten

Code = grpc.StatusCode

# gRPC says why TLS failed only in its text.
_TLS_REFUSALS = {
    "WRONG_VERSION_NUMBER": "it does not serve TLS. Give it a certificate, or connect without TLS",
    "certificate has expired": "its certificate has expired. Renew it",
    "certificate is not yet valid": "its certificate is not valid yet. Check both clocks",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is from an unknown authority. Name that with {}",
    "Hostname Verification": "its certificate is for another host. Use an address that the certificate names",
    "ALPN": "it does not offer HTTP/2, which gRPC needs. If it is a proxy, turn that on",
}
_HANG_UP = re.compile("closed|reset by peer|broken pipe|end of|unwrap failed|handshake", re.IGNORECASE)


def is_silence(error: grpc.aio.AioRpcError) -> bool:
    return error.code() in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED)


def refusal(error: grpc.aio.AioRpcError, target: Target, endpoint: Endpoint) -> str | None:
    """Explains an answer that waiting will not change. Returns None for any other."""
    address, token_env, names = target.address, endpoint.token_env, endpoint.option_names
    if error.code() in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED):
        if token_env:
            return f"the adapter at {address} refused the token in {token_env}. Check its value."
        return f"the adapter at {address} wants a token. Name its variable with {names.token}."
    if not is_silence(error):
        return f"the server at {address} {not_an_adapter(error)}"
    for sign, words in _TLS_REFUSALS.items():
        if target.credentials and sign in (error.details() or ""):
            return f"TLS with {address} failed: {words.format(names.authority)}."
    return None


def silence(error: grpc.aio.AioRpcError, target: Target, seconds: float, names: OptionNames) -> str:
    """Explains why nothing answered in time."""
    why = cause(error)
    if why == "it hung up" and target.credentials:
        step = (
            f"It may want a client certificate from an authority that it trusts: {names.client_certificate}."
        )
    elif why in ("it hung up", "it does not speak gRPC"):
        step = f"It may want TLS, which {names.tls} turns on, or be no adapter."
    elif why.startswith("HTTP status"):
        step = "A proxy answers there. Check that it can reach the adapter."
    else:
        step = "Start it there, or pass --endpoint to use another address."
    return f"no adapter answered at {target.address} within {seconds:g} s ({why}).\n{step}"


def cause(error: grpc.aio.AioRpcError) -> str:
    if error.code() == Code.DEADLINE_EXCEEDED:
        return "no reply"
    # gRPC's text ends with the cause, after the list of what it tried.
    text = (error.details() or "").rpartition("last error: ")[2]
    if known := re.search("Connection refused|No such file or directory|Permission denied", text):
        return known[0].lower()
    if status := re.search(r"header with status: (\d+)", text):
        return f"HTTP status {status[1]}"
    if re.search(r"http1\.x|parsing HTTP/2", text):
        return "it does not speak gRPC"
    return "it hung up" if _HANG_UP.search(text) else shorten(text, 300) or "no reply"


def not_an_adapter(error: grpc.aio.AioRpcError) -> str:
    return (
        f"answered Describe with {error.code().name} ({shorten(error.details() or 'no reason', 300)}). "
        "It must serve niceeval.protocol.v1.AgentService."
    )
