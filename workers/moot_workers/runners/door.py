"""The HTTP server behind a runner's only door. Whatever runs in the sandbox can talk to it."""

import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from typing import Any

from moot_workers.providers.wire import dumps

LARGEST_REQUEST = 32 << 20
CONNECTIONS = 16
READ_SECONDS = 60


class Visit(BaseHTTPRequestHandler):
    """One request, on a connection of its own."""

    protocol_version = "HTTP/1.1"
    timeout = READ_SECONDS
    server: "_Server"
    body = b""
    begun = False

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        self.close_connection = True
        try:
            self.body = self._read()
        except ValueError:
            self.refuse(413, f"a request must state its length, which may be {LARGEST_REQUEST >> 20} MB at most")
        else:
            self.server.serve(self)

    do_GET = do_DELETE = do_POST

    def _read(self) -> bytes:
        chunked, body = "chunked" in self.headers.get("transfer-encoding", ""), bytearray()
        while size := int(self.rfile.readline(100), 16) if chunked else int(self.headers.get("content-length", 0)):
            if not 0 < size <= LARGEST_REQUEST - len(body):
                raise ValueError(size)
            body += self.rfile.read(size)
            if not chunked:
                return bytes(body)
            self.rfile.readline(100)
        if chunked:
            self.rfile.readline(100)
        return bytes(body)

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.begun = True
        lines = [f"HTTP/1.1 {status} Moot", *map(": ".join, headers.items()), "connection: close"]
        self._write("\r\n".join([*lines, "transfer-encoding: chunked", "", ""]).encode(errors="replace"))

    def more(self, data: bytes) -> None:
        """No data ends the body."""
        self._write(b"%x\r\n%b\r\n" % (len(data), data))

    def reply(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.begin(status, {"content-type": "application/json", **(headers or {})})
        if body:
            self.more(body)
        self.more(b"")

    def refuse(self, status: int, message: str) -> None:
        """In words that all three formats' clients can read."""
        error = {"type": "invalid_request_error", "code": status, "message": f"Moot: {message}"}
        self.reply(status, dumps({"type": "error", "error": error}), {"x-should-retry": "false"})

    def _write(self, data: bytes) -> None:
        try:
            self.wfile.write(data)
        except OSError:  # a call that nobody waits for is still read to its end, for its usage
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)


class _Server(ThreadingUnixStreamServer):
    request_queue_size = 64

    def __init__(self, path: Path, serve: Callable[[Visit], None]) -> None:
        self.serve, self.open = serve, set[Any]()
        super().__init__(str(path), Visit)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.open.add(request)
        return len(self.open) <= CONNECTIONS

    def shutdown_request(self, request: Any) -> None:
        self.open.discard(request)
        super().shutdown_request(request)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError):
            super().finish_request(request, client_address)


@contextmanager
def opened(serve: Callable[[Visit], None]) -> Iterator[Path]:
    """Its socket. On the way out, every request has been served to its end."""
    with tempfile.TemporaryDirectory(prefix="moot-door-") as folder, _Server(Path(folder, "s"), serve) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), name="moot-door", daemon=True).start()
        try:
            yield Path(folder, "s")
        finally:
            server.shutdown()
            for connection in server.open.copy():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
