from contextlib import ExitStack
from datetime import datetime
from types import SimpleNamespace

import pytest
import trustme

from tests.support.sdks import Served


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    """Starts a scripted agent that lasts until the test ends."""
    return lambda *arguments, **env: stack.enter_context(Served(*arguments, **env))


@pytest.fixture
def start(stack):
    """Starts `niceeval` in a suite, and kills it if the test ends first."""

    def start(suite, *arguments, **options):
        process = stack.enter_context(suite.start(*arguments, **options))
        stack.callback(process.kill)
        return process

    return start


@pytest.fixture(scope="session")
def pem(tmp_path_factory):
    """Paths of PEM files: certificates, each with a `_key`, which `ca` signed, but for `stranger`."""
    folder = tmp_path_factory.mktemp("pem")
    ours, theirs = trustme.CA(), trustme.CA()
    blobs = {"ca": ours.cert_pem, "other_ca": theirs.cert_pem}
    for name, authority, host in [
        ("server", ours, "127.0.0.1"),
        ("elsewhere", ours, "elsewhere.invalid"),
        ("client", ours, "runner.invalid"),
        ("stranger", theirs, "runner.invalid"),
    ]:
        issued = authority.issue_cert(host)
        blobs |= {name: issued.cert_chain_pems[0], f"{name}_key": issued.private_key_pem}
    old = ours.issue_cert("127.0.0.1", not_after=datetime(2020, 1, 1))
    blobs |= {"expired": old.cert_chain_pems[0], "expired_key": old.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(folder / f"{name}.pem")
    return SimpleNamespace(**{name: str(folder / f"{name}.pem") for name in blobs})
