"""Runs a command beside LiteLLM's proxy: `python litellm_proxy.py LITELLM CONFIG PORT COMMAND...`."""

import socket
import subprocess
import sys
import time

litellm, config, port, *command = sys.argv[1:]
with subprocess.Popen([litellm, "--config", config, "--host", "127.0.0.1", "--port", port]) as proxy:
    try:
        while proxy.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", int(port))) == 0:
                    sys.exit(subprocess.call(command))
            time.sleep(0.2)
        sys.exit("The proxy ended before it listened.")
    finally:
        proxy.kill()
