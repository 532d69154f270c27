"""An adapter that runs by itself, behind a proxy whose connections can be cut."""

import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress


class Replica:
    def __init__(self, number, agent, env, log):
        self._port = 7400 + number
        self._command = [sys.executable, agent]
        self._options = {
            "env": env | {"NICEEVAL_LISTEN": f"127.0.0.1:{self._port}"},
            "stdout": log,
            "stderr": log,
        }
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = set()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.process = subprocess.Popen(self._command, **self._options)
        threading.Thread(target=self._accept, daemon=True).start()

    def revive(self):
        if self.process.poll() is not None:
            self.process = subprocess.Popen(self._command, **self._options)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def cut(self, reset):
        for end in list(self._open):
            with suppress(OSError):
                if reset:
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RD if reset else socket.SHUT_RDWR)

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            try:
                far = socket.create_connection(("127.0.0.1", self._port))
            except OSError:
                near.close()
                continue
            self._open |= {near, far}
            for pair in ((near, far), (far, near)):
                pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RD)
        self._open.discard(source)
        source.close()
