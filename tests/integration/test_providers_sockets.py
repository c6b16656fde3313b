"""What the transport under the SDKs must do, against servers of the tests' own."""

import asyncio
import base64
import gzip
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from moot_workers.providers import transport
from tests.support.certificates import server_tls


@contextmanager
def serving(answer, tls=None):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        do_GET = do_POST = do_CONNECT = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def fetch(url, batches=None, before_reading=None, **options):
    batches = [] if batches is None else batches

    async def work(_):
        async with transport.bare_client(httpx2.URL(url)).stream("POST", url, **options) as response:
            if before_reading:
                await before_reading()
            await transport.drain(response, batches.append)

    transport.run(work, print, threading.Event())
    return b"".join(batches)


def chunked(*headers):
    return b"\r\n".join([b"HTTP/1.1 200 OK", b"Transfer-Encoding: chunked", *headers, b"", b""])


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def test_tls_is_verified_and_a_paused_connection_serves_again_with_no_cookie(tmp_path, monkeypatch):
    seen, taken = [], threading.Semaphore(0)

    def answer(handler):
        seen.append((handler.client_address, handler.headers["cookie"]))
        handler.wfile.write(chunked(b"Set-Cookie: owner=ada"))
        for word in (b"a", b"b", b"c"):
            handler.wfile.write(chunk(word))
            taken.acquire(timeout=60)
        handler.wfile.write(chunk(b""))

    async def twice(_):
        client, batches = transport.bare_client(httpx2.URL(url)), []
        for _ in range(2):
            response = await client.send(httpx2.Request("POST", url), stream=True)
            await transport.drain(response, lambda batch: bool(batches.append(batch) or taken.release()))
        return b"".join(batches)

    tls, certificate = server_tls(tmp_path, "localhost")
    with serving(answer, tls) as port:
        url = f"https://localhost:{port}/"
        with pytest.raises(httpx2.ConnectError, match="certificate"):
            fetch(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with pytest.raises(httpx2.ConnectError, match="certificate"):
            fetch(f"https://127.0.0.1:{port}/")
        assert transport.run(twice, print, threading.Event()) == b"abcabc"
    assert seen == [(seen[0][0], None)] * 2


def test_a_proxy_carries_calls_and_its_password_is_in_no_error(monkeypatch):
    seen = []

    def answer(handler):
        seen.append((handler.command, handler.path, handler.headers["proxy-authorization"]))
        refusal = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n"
        packed = chunked(b"Content-Encoding: gzip") + chunk(gzip.compress(b"relayed")) + chunk(b"")
        handler.wfile.write(refusal if handler.command == "CONNECT" else packed)

    with serving(answer) as port:
        monkeypatch.setenv("ALL_PROXY", f"http://ada:p%40ss@127.0.0.1:{port}")
        assert fetch("http://models.test/v1?a=%2F") == b"relayed"
        with pytest.raises(httpx2.ProxyError, match=r"^403 Forbidden$"):
            fetch("https://models.test/v1")
    login = f"Basic {base64.b64encode(b'ada:p@ss').decode()}"
    assert seen == [("POST", "http://models.test/v1?a=%2F", login), ("CONNECT", "models.test:443", login)]


def test_what_came_before_a_break_is_handed_over():
    batches, closed = [], threading.Event()

    def answer(handler):
        handler.wfile.write(chunked() + chunk(b"paid for"))
        handler.connection.shutdown(socket.SHUT_WR)
        with suppress(OSError):
            handler.rfile.read()
        closed.set()

    with serving(answer) as port, pytest.raises(httpx2.ReadError):
        fetch(f"http://127.0.0.1:{port}/", batches, lambda: asyncio.to_thread(closed.wait, 60))
    assert b"".join(batches) == b"paid for"


def test_a_server_that_never_takes_the_request_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf, pytest.raises(httpx2.TimeoutException):
        fetch(f"http://127.0.0.1:{deaf.getsockname()[1]}/", content=bytes(30 << 20), timeout=0.1)
