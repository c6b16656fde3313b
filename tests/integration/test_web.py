"""Every fetch here aims at this file's own listener. Other addresses are only put to the guard's pure functions."""

import gzip
import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import IPv4Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.config import WebConfig, load
from moot.errors import BadInput, MootError, Unavailable
from moot_workers.providers.types import Cancelled
from moot_workers.web import Hit, Page, fetch, guard, pages, search
from tests.support.certificates import server_tls

KEY = "k3y-of-the-operator"
PROSE = "".join(
    f"<p>Paragraph {i} says that gRPC, which runs on HTTP/2, needs a proxy at the edge.</p>" for i in range(70)
)
TABLE = "<table><tr><th>Protocol</th><th>ms</th></tr><tr><td>REST</td><td>41</td></tr></table>"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(self)
        status, headers, body = self.server.routes[self.path.partition("?")[0]]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for chunk in body() if callable(body) else [body]:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *args):
        pass


class Site(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, host):
        super().__init__((host, 0), Handler, bind_and_activate=False)
        self.routes, self.requests, self.connections = {}, [], 0

    def server_bind(self):  # without the reverse look-up
        self.socket.bind(self.server_address)
        self.port = self.socket.getsockname()[1]

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def serve(self, body, media="text/plain", path="/", status=200, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.routes[path] = status, {"content-type": media, **headers}, body.encode() if isinstance(body, str) else body
        return f"http://site.test:{self.port}{path}"


@contextmanager
def listening(host="127.0.0.1", tls=None):
    with Site(host) as site:
        site.server_bind()
        site.server_activate()
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


@pytest.fixture
def site():
    with listening() as site:
        yield site


def get(url, resolve=lambda host: ["127.0.0.1"], cancelled=None, **config):
    config = WebConfig(**{"allow_networks": ["127.0.0.1/32"], **config})
    return fetch(url, config, cancelled or threading.Event(), resolve)


def forms(v4):
    number = int(IPv4Address(v4))
    return [v4, f"::ffff:{v4}", f"64:ff9b::{v4}", f"::{v4}", f"2002:{number >> 16:x}:{number & 0xFFFF:x}::1"]


NOT_PUBLIC = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16"


@given(
    st.sampled_from([*NOT_PUBLIC.split(), "198.18.0.0/15", "224.0.0.0/3"]).flatmap(lambda n: st.ip_addresses(network=n))
)
def test_no_form_of_a_private_address_passes(address):
    assert not any(guard.permitted(ip_address(form), ()) for form in forms(str(address)))


def test_public_and_opened_addresses_pass():
    for address in ("::", "::1", "fe80::1", "fc00::1", "fec0::1", "ff0e::1", "2001::1", "2001:db8::1", "64:ff9b:1::1"):
        assert not guard.permitted(ip_address(address), ())
    assert all(guard.permitted(ip_address(address), ()) for address in [*forms("93.184.216.34")[:3], "2606:2800::1"])
    assert guard.permitted(ip_address("10.1.2.3"), [ip_network("10.1.0.0/16")])
    assert not guard.permitted(ip_address("10.2.2.3"), [ip_network("10.1.0.0/16")])


@pytest.mark.parametrize(
    "host",
    ["127.0.0.1", "site.test", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.1."],
)
def test_loopback_is_refused_by_default_in_any_spelling(site, host):
    site.serve("secret")
    with pytest.raises(BadInput, match=r"not on the public internet|unusual spelling|malformed"):
        get(f"http://{host}:{site.port}/", allow_networks=[])
    assert site.connections == 0


@pytest.mark.parametrize(
    "url",
    ["file:///etc/hosts", "ftp://site.test/", "site.test", "", "http://", "http://a:b@site.test/", "http://a:99999/"],
)
def test_other_urls_are_refused(url):
    with pytest.raises(BadInput):
        guard.checked_url(url)


@given(st.lists(st.sampled_from([*"[]:/@%.#?\\ \0\ud800é", "xn--", "a", "1"])).map("".join))
def test_any_url_is_passed_or_refused(rest):
    with suppress(BadInput):
        url = guard.checked_url(f"http://{rest}")
        assert url.host
        assert not url.userinfo
    with suppress(BadInput):
        assert guard.checked_url(rest, guard.checked_url("http://site.test/")).scheme == "http"


def test_every_redirect_and_every_address_is_checked(site):
    with listening("127.0.0.2") as inner:
        inner.serve("secret")
        names = {"site.test": ["127.0.0.1"], "inner.test": ["127.0.0.2"], "both.test": ["127.0.0.2", "127.0.0.1"]}
        for host in ("inner.test", "127.0.0.2", "both.test", "me:pw@inner.test"):
            with pytest.raises(BadInput, match="redirected to a place that is refused"):
                get(site.serve("", status=302, location=f"http://{host}:{inner.port}/"), names.get)
        assert inner.connections == 0


def test_the_checked_address_is_used_with_no_proxy_netrc_or_cookie(site, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password pw")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    final, asked = site.serve("here", path="/b"), []
    with listening() as proxy:
        for name in ("http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.port}")
        url = site.serve("", status=301, location="b#part", set_cookie="a=b")
        assert get(url, lambda host: asked.append(host) or ["127.0.0.1"]) == Page(final, "", "here")
        assert proxy.connections == 0
    assert asked == ["site.test"] * 2  # once for each request, so no second answer can differ from the checked one
    assert site.requests[1].headers["host"] == f"site.test:{site.port}"
    assert not {"cookie", "authorization"} & {name.lower() for name in site.requests[1].headers}


def test_the_next_address_is_tried(site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.2", site.port))
        assert (
            get(site.serve("hi"), lambda host: ["127.0.0.2", "127.0.0.1"], allow_networks="127.0.0.0/30").text == "hi"
        )


def test_tls_is_verified_against_the_name(tmp_path, monkeypatch):
    tls, file = server_tls(tmp_path, "site.test")
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    with listening(tls=tls) as site:
        site.serve("safe")
        assert get(f"https://site.test:{site.port}/").text == "safe"
        with pytest.raises(Unavailable, match="TLS certificate"):
            get(f"https://other.test:{site.port}/")


def test_a_short_page_is_given_whole_in_its_own_charset(site):
    markup = f"<meta charset=iso-8859-1><title>Caf\xe9\n list</title><h1>Times</h1>{TABLE}<script>x()</script>"
    page = get(site.serve(markup.encode("latin-1"), "text/html"))
    assert page.title == "Café list"
    assert page.text.endswith("Times\n| Protocol | ms |\n| REST | 41 |")


def test_a_long_page_loses_its_navigation_but_never_a_table(site):
    menu = "<html><body><nav><a href=/>Pricing</a></nav>"
    spanning = "<table>" + "<tr><td colspan=9999 rowspan=9999>a</td><td>b</td></tr>" * 300 + "</table>"
    inside = get(site.serve(f"{menu}<article>{PROSE}{TABLE}{spanning}</article>", "text/html"))
    assert "Pricing" not in inside.text
    assert "main content" in inside.note
    outside = get(site.serve(f"{menu}<article>{PROSE}</article><div>{TABLE}</div>", "text/html"))
    for page in (inside, outside):
        assert "Paragraph 69" in page.text
        assert "| REST | 41 |" in page.text


def test_a_pdf_is_read_by_page(site):
    pdf = (
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R>>endobj\n"
        "4 0 obj<</Length 39>>stream\nBT /F1 12 Tf 9 99 Td (It is slow) Tj ET\nendstream endobj\ntrailer<</Root 1 0 R>>"
    )
    assert get(site.serve(pdf, "application/octet-stream")).text == "[page 1]\nIt is slow"


@pytest.mark.parametrize("media", ["application/json", "text/markdown; charset=punycode", "text/plain; charset=iso-x"])
def test_text_comes_as_it_is(site, media):
    assert get(site.serve('{"é": "<b>"}\r\n', media)).text == '{"é": "<b>"}\r\n'


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"body": "", "status": 404}, "404 Not Found"),
        ({"body": "", "status": 302, "location": "/"}, "more than 10 times"),
        ({"body": "x", "media": "image/png"}, "only HTML, PDF and text"),
        ({"body": "\0\1", "media": ""}, "binary"),
        ({"body": ""}, "empty"),
        ({"body": "x", "content_length": "9"}, "incomplete"),
        ({"body": "x", "content_encoding": "gzip, gzip"}, "compressed"),
        ({"body": "<title>App</title><script>x()</script>", "media": "text/html"}, "JavaScript"),
        ({"body": "%PDF-1.4 no", "media": "application/pdf"}, "corrupt"),
        ({"body": "%PDF-" + "x" * 2**20}, "larger than 1 MB"),
    ],
)
def test_a_failure_names_its_cause(site, reply, message):
    with pytest.raises(MootError, match=message):
        get(site.serve(**reply), download_mb=1)


def test_an_unknown_host_and_a_disabled_web(site):
    def unknown(host):
        raise socket.gaierror

    with pytest.raises(Unavailable, match="no host named"):
        get(site.serve("x"), unknown)
    with pytest.raises(BadInput, match="turned the web tools off"):
        get(site.serve("x"), enabled=False)
    assert site.connections == 0


def test_an_endless_compressed_body_is_cut(site):
    member = gzip.compress(b"a" * 5_000_000)
    page = get(site.serve(lambda: iter(lambda: member, None), content_encoding="gzip"), download_mb=1)
    assert page.text == "a" * 1_000_000
    assert "cut" in page.note


def test_a_slow_drip_ends_at_the_deadline_or_when_cancelled(site):
    started = threading.Event()

    def drip():
        started.set()
        while not threading.Event().wait(0.02):
            yield b"x"

    with pytest.raises(Cancelled):
        get(site.serve(drip), cancelled=started)
    with pytest.raises(Unavailable, match=r"within 0\.2 s"):
        get(site.serve(drip), seconds=0.2)


def test_parsing_ends_at_the_deadline_or_when_cancelled():
    download, cancelled = pages.Download("", "text/html", None, PROSE.encode() * 500, False), threading.Event()
    with pytest.raises(BadInput, match="could not be read within"):
        pages.read(download, 0.01, cancelled)
    cancelled.set()
    with pytest.raises(Cancelled):
        pages.read(download, 30, cancelled)


def test_threads_get_their_own_pages(site):
    urls = [site.serve(str(number), path=f"/{number}") for number in range(20)]
    with ThreadPoolExecutor(10) as pool:
        assert [page.text for page in pool.map(get, urls)] == [str(number) for number in range(20)]


def look(site, backend, reply, status=200, query="rest & grpc", environ=None):
    for path in ("/search", "/res/v1/web/search"):
        site.serve(json.dumps(reply), "application/json", path, status)
    config = WebConfig(search={"backend": backend, "base_url": f"http://127.0.0.1:{site.port}/"})
    return search(query, config, environ or {"BRAVE_API_KEY": KEY, "TAVILY_API_KEY": KEY}, threading.Event())


def test_each_backend_is_asked_in_its_own_way(site):
    found = [Hit("https://a.test/", "A & B", "It's so")]
    results = [{"url": "https://a.test/", "title": "A & B", "content": "It's\nso"}] * 2 + [{"url": "javascript:x"}]
    marked = [{"url": "https://a.test/", "title": "A &amp; B", "description": "It&#x27;s <strong>so</strong>"}]
    assert look(site, "searxng", {"results": results}) == found
    assert look(site, "brave", {"type": "search", "web": {"results": marked}}) == found
    assert look(site, "tavily", {"results": results}) == found
    searxng, brave, tavily = site.requests
    assert searxng.path == "/search?q=rest+%26+grpc&format=json"
    assert KEY not in str(searxng.headers)
    assert brave.path.startswith("/res/v1/web/search?q=rest+%26+grpc&count=10")
    assert brave.headers["x-subscription-token"] == KEY
    assert (tavily.command, tavily.headers["authorization"]) == ("POST", f"Bearer {KEY}")
    assert json.loads(tavily.body) == {"query": "rest & grpc", "max_results": 10}
    assert look(site, "brave", {"type": "search"}) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("tavily", {"detail": f"bad key {KEY}"}, 401), "check the key in TAVILY_API_KEY"),
        (("brave", {}, 429), "rate limit"),
        (("searxng", {}, 403), "search.formats"),
        (("searxng", {"results": [], "unresponsive_engines": [["a", "timeout"]]}), "did not answer"),
        (("tavily", [KEY]), "not tavily's"),
        (("brave", {}, 200, " "), "1 to 50 words"),
        (("brave", {}, 200, "q", {"OTHER": KEY}), "must set BRAVE_API_KEY"),
        (("brave", {}, 200, "q", {"BRAVE_API_KEY": f"{KEY}\né"}), "characters that no key has"),
    ],
)
def test_a_failed_search_names_its_cause_and_never_the_key(site, caplog, arguments, message):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(MootError, match=message) as failure:
        look(site, *arguments)
    assert KEY not in str(failure.value) + caplog.text


def test_the_config(tmp_path):
    def loaded(text):
        (tmp_path / "config.toml").write_text(text)
        return load(tmp_path / "config.toml")

    config = loaded('tools.gated = [" Web_Fetch"]\n[web]\nallow_networks = "10.1.0.0/16"\nsearch.backend = "Brave"')
    assert config.tools.gated == ("web_fetch",)
    assert config.web.allow_networks == (ip_network("10.1.0.0/16"),)
    assert ("BRAVE_API_KEY",) in config.variables()
    assert loaded("").web == WebConfig(enabled=True, allow_networks=(), search=None)
    for text, message in {
        'tools.gated = ["webfetch"]': "did you mean 'web_fetch'",
        'web.allow_networks = ["intranet"]': "write a network such as",
        'web.search.backend = "searxng"': "needs `base_url`",
        f'web.search = {{backend = "brave", api_key_env = "{KEY}"}}': "not the key itself",
    }.items():
        with pytest.raises(BadInput, match=message) as failure:
            loaded(text)
        assert KEY not in str(failure.value)
