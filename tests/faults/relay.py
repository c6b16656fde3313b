"""Carries TCP connections to a server that listens elsewhere, as a network would."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from psycopg.conninfo import conninfo_to_dict


def postgres_socket(rig):
    where = conninfo_to_dict(rig.running.database_url)
    return f"{where['host']}/.s.PGSQL.{where['port']}"


def redis_socket(rig):
    return urlsplit(rig.running.redis_url).path


class Relay:
    """`target` is a unix socket's path, or a port on loopback."""

    def __init__(self, listener, target):
        self.listener, self.target, self.port = listener, target, listener.getsockname()[1]
        self._sockets, self._forgotten = set(), set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in [self.listener, *self._sockets]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def forget(self):
        """The connections that are open now carry nothing more, and neither end is told."""
        self._forgotten |= self._sockets

    def _accept(self):
        with suppress(OSError):
            while True:
                near, local = self.listener.accept()[0], isinstance(self.target, str)
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                far = socket.socket(socket.AF_UNIX if local else socket.AF_INET)
                far.connect_ex(self.target if local else ("127.0.0.1", self.target))
                self._sockets |= {near, far}
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                if source not in self._forgotten:
                    sink.sendall(data)
        if source not in self._forgotten:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
