"""What a build finds behind its door: the operator's indexes, read-only, with their credentials added out here.

A request names a package, or a file that an index has listed. It never names a host, and none of its path or
headers goes further unless a pattern here has matched it.
"""

import html
import logging
import re
import socketserver
import ssl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2
import orjson

from moot_workers.environments.indexes import Index, Indexes

log = logging.getLogger(__name__)

PORT = 3141
DOOR = f"http://127.0.0.1:{PORT}"
PYTHON_URL, NODE_URL = f"{DOOR}/python/", f"{DOOR}/node/"
MAX_PAGE_BYTES = 200 * 2**20
SECONDS = 60  # of silence from an index

_WORD = r"\w[\w.~+-]{0,213}"
_PACKAGE = rf"(?:(@{_WORD})(?:/|%2[fF]))?{_WORD}"
PYTHON_PAGE = re.compile(rf"/python/({_WORD})/", re.A)
NODE_PATH = re.compile(rf"/node/({_PACKAGE}(/-/(?:@{_WORD}/)?{_WORD}\.tgz)?)", re.A)
LISTED_FILE = re.compile(r"/files/(\d{1,9})/[^/]*?(\.metadata)?", re.A)
TARBALL = re.compile(rf"""https?://[^\s"']{{1,300}}?/((?:@{_WORD}(?:/|%2[fF]))?{_WORD}/-/)""", re.A)
RANGE = re.compile(r"bytes=\d{0,18}-\d{0,18}", re.A)
PYTHON_FORMATS = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
NODE_FORMATS = "application/vnd.npm.install-v1+json, application/json;q=0.8"
FILE_HEADERS = ("content-length", "content-range", "content-encoding", "accept-ranges")


class Refused(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


class Proxy(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, path: Path, indexes: Indexes, client: httpx2.Client, allowance: int) -> None:
        super().__init__(str(path), Handler)
        self.path, self.indexes, self.client, self.allowance = path, indexes, client, allowance
        self.listed: list[tuple[Index, str, str]] = []  # each file's index, page and link
        self.troubles: dict[str, str] = {}  # by URL, until it has answered: no fault of the project's
        self.lock = threading.Lock()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a build's request failed", exc_info=True)

    def offer(self, index: Index, page: str, link: str) -> str:
        address, mark, fragment = link.partition("#")
        with self.lock:
            self.listed.append((index, page, address))
            return f"{DOOR}/files/{len(self.listed) - 1}/{address.partition('?')[0].rpartition('/')[2]}{mark}{fragment}"

    @contextmanager
    def fetch(self, method: str, index: Index, url: str, headers: dict[str, str]) -> Iterator[httpx2.Response]:
        """Raises Refused unless it succeeds. The client drops the credential at a redirect to another origin."""
        if index.authorization and urlsplit(url)[:2] == urlsplit(index.url)[:2]:
            headers = {**headers, "authorization": index.authorization}
        try:
            with self.client.stream(method, url, headers=headers) as response:
                status = response.status_code
                self.troubles.pop(url, None)
                if status in (401, 403, 408, 429) or status >= 500:
                    advice = "; check its credentials" if status in (401, 403) else ""
                    if method == "GET":
                        self.troubles[url] = f"the index {index.origin} answered {status}{advice}"
                if not response.is_success:
                    raise Refused(status if status >= 400 else 502)
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            self.troubles[url] = f"the index {index.origin} cannot be reached ({type(error).__name__})"
            raise Refused(424) from error  # which installers do not spend a minute retrying

    def counted(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            with self.lock:
                self.allowance -= len(piece)
            if self.allowance < 0:
                raise Refused(413)
            yield piece


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Proxy

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._begun = False
        try:
            self._route()
        except Refused as refusal:
            if self._begun:
                self.close_connection = True
            else:
                self._send(refusal.status, "text/plain", b"")

    do_HEAD = do_GET  # any other method gets 501

    def _route(self) -> None:
        proxy = self.server
        if asked := PYTHON_PAGE.fullmatch(self.path):
            return self._python_page(asked[1])
        if asked := NODE_PATH.fullmatch(self.path):
            index = proxy.indexes.node.get(asked[2] or "", proxy.indexes.node[""])
            return self._file(index, index.url + asked[1]) if asked[3] else self._node_page(index, asked[1])
        if (asked := LISTED_FILE.fullmatch(self.path)) and int(asked[1]) < len(proxy.listed):
            index, page, link = proxy.listed[int(asked[1])]
            url = urlsplit(urljoin(page, link))
            return self._file(index, url._replace(path=url.path + (asked[2] or "")).geturl())
        raise Refused(404)

    def _page(self, index: Index, name: str, formats: str) -> tuple[str, str, bytes]:
        """Its address after redirects, its type and its body."""
        with self.server.fetch("GET", index, index.url + name, {"accept": formats}) as response:
            body = bytearray()
            for piece in self.server.counted(response.iter_bytes()):
                body += piece
                if len(body) > MAX_PAGE_BYTES:
                    raise Refused(413)
            return str(response.url), response.headers.get("content-type", "text/html"), bytes(body)

    def _python_page(self, name: str) -> None:
        for index in self.server.indexes.python:
            try:
                return self._send(200, *self._with_our_links(index, *self._page(index, f"{name}/", PYTHON_FORMATS)))
            except Refused as refusal:
                if refusal.status != 404:  # an outage must not hand a private name to the next index
                    raise
        raise Refused(404)

    def _with_our_links(self, index: Index, url: str, kind: str, body: bytes) -> tuple[str, bytes]:
        if "json" in kind:
            page = orjson.loads(body)
            for file in page["files"]:
                file["url"] = self.server.offer(index, url, file["url"])
            return kind, orjson.dumps(page)

        def ours(link: re.Match[str]) -> str:
            return f'href="{html.escape(self.server.offer(index, url, html.unescape(link[2])))}"'

        return "text/html", re.sub(r"""(?i)href\s*=\s*(["'])(.*?)\1""", ours, body.decode(errors="replace")).encode()

    def _node_page(self, index: Index, name: str) -> None:
        """A package's author writes this page, so a tarball is only ever asked of the registry itself."""
        formats = NODE_FORMATS if "install-v1" in self.headers.get("accept", "") else "application/json"
        url, _, body = self._page(index, name.replace("/", "%2f"), formats)

        def ours(field: re.Match[str]) -> str:
            link = field[1].replace("\\/", "/")
            if usual := TARBALL.match(link):
                link = NODE_URL + link[usual.start(1) :]
            elif link.startswith(f"{index.url}download/") and ".." not in link and "%2e" not in link.lower():
                link = self.server.offer(index, url, link)  # as GitHub's registry has them
            else:  # out of reach anyway, and its path may hold a token
                link = f"{DOOR}/elsewhere.tgz"
            return f'"tarball":"{link}"'

        page = re.sub(r'"tarball"\s*:\s*"((?:[^"\\]|\\/)*)"', ours, body.decode(errors="replace"))
        self._send(200, "application/json", page.encode())

    def _file(self, index: Index, url: str) -> None:
        headers = {"accept-encoding": "identity"}
        if RANGE.fullmatch(part := self.headers.get("range", "")):
            headers["range"] = part
        with self.server.fetch(self.command, index, url, headers) as response:
            self._begun = True
            self.send_response(response.status_code)
            for name in FILE_HEADERS:
                if name in response.headers:
                    self.send_header(name, response.headers[name])
            if "content-length" not in response.headers:
                self.send_header("connection", "close")
            self.end_headers()
            for piece in self.server.counted(response.iter_raw()):
                self.wfile.write(piece)

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@contextmanager
def serving(indexes: Indexes, allowance: int) -> Iterator[Proxy]:
    """`allowance` is the bytes that may be downloaded."""
    tls = httpx2.create_ssl_context()
    for bundle in indexes.certificates:
        with suppress(OSError, ssl.SSLError):  # the index then fails to verify, and the build says so
            tls.load_verify_locations(Path(bundle).expanduser())
    limits = httpx2.Limits(max_connections=None)
    with (
        tempfile.TemporaryDirectory(prefix="moot-", dir="/tmp") as folder,  # a socket's path must be short
        closing(httpx2.Client(verify=tls, follow_redirects=True, timeout=SECONDS, limits=limits)) as client,
        Proxy(Path(folder, "index"), indexes, client, allowance) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
