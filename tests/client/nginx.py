"""A real nginx on loopback, with the configuration of docs/endpoints.md."""

import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from tests.client.helpers import documented, substitute
from tests.support.suites import wait_for
from tests.support.system import free_port, need


@contextmanager
def nginx(folder, pem, first, second, changes=None):
    """Gives its `address`, and the `agent` that an experiment would name."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    paths = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    here = {
        "listen 7400": f"listen {address}",
        "127.0.0.1:7401": first.address,
        "127.0.0.1:7402": second.address,
        "/etc/niceeval/server.pem": pem.server,
        "/etc/niceeval/server_key.pem": pem.server_key,
        "http {": "http { access_log off;" + paths,
    }
    folder.mkdir()
    (folder / "nginx.conf").write_text(substitute(documented("nginx")[0], here | (changes or {})))
    alone = f"daemon off; pid {folder}/pid; error_log {folder}/log;"
    with subprocess.Popen([need("nginx"), "-c", folder / "nginx.conf", "-g", alone]) as process:
        try:
            wait_for(lambda: process.poll() is not None or _listens(port))
            assert process.poll() is None
            yield SimpleNamespace(address=address, agent=f"endpoint({address!r}, tls=Tls(ca={pem.ca!r}))")
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
