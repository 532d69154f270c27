"""A proxy between the runner and an adapter, whose connections can be cut or stalled."""

import socket
import struct
import threading
from contextlib import suppress


class Wire:
    def __init__(self, near, far):
        """Both addresses are a host and a port, or both are the path of a unix socket."""
        self._family = socket.AF_UNIX if isinstance(near, str) else socket.AF_INET
        self._listener, self._far = socket.create_server(near, family=self._family), far
        self._open = set()
        self._stalled = set()
        self._changed = threading.Condition()
        self.address = self._listener.getsockname()
        threading.Thread(target=self._accept, daemon=True).start()

    def is_used(self):
        return bool(self._open)

    def cut(self, reset=False):
        for end in list(self._open):
            with suppress(OSError):
                if reset:
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RD if reset else socket.SHUT_RDWR)
        self.resume()

    def stall(self):
        """Nothing passes on the connections that are open now, not even their end. New ones work."""
        self._stalled |= self._open

    def resume(self):
        with self._changed:
            self._stalled.clear()
            self._changed.notify_all()

    def _accept(self):
        while True:
            near, far = self._listener.accept()[0], socket.socket(self._family)
            if far.connect_ex(self._far):
                near.close()
                far.close()
                continue
            self._open |= {near, far}
            for pair in ((near, far), (far, near)):
                if self._family == socket.AF_INET:
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := self._receive(source):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RD)
        self._open.discard(source)
        source.close()

    def _receive(self, source):
        try:
            return source.recv(65536)
        finally:
            with self._changed:
                self._changed.wait_for(lambda: source not in self._stalled)
