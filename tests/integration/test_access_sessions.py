"""Browsers' sessions: how one begins, what it may do, and how it ends."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest

from moot.workspace import NewSession


def redeem(moot, link, **headers):
    parts = urlsplit(link)
    headers = {"Host": parts.netloc, "Origin": f"{parts.scheme}://{parts.netloc}"} | headers
    return httpx2.post(f"{moot.running.url}/open", json=parse_qs(parts.fragment)["code"][0], headers=headers)


@contextmanager
def signed_in(moot, link):
    """Sends what the workspace's pages do."""
    redeemed = redeem(moot, link).raise_for_status()
    headers = {name: redeemed.request.headers[name] for name in ("Host", "Origin")}
    headers |= {"Cookie": redeemed.headers["Set-Cookie"].partition(";")[0], "X-Moot-Key": redeemed.json()["key"]}
    with httpx2.Client(base_url=moot.running.url, headers=headers | {"Sec-Fetch-Site": "same-origin"}) as http:
        yield http


def link_for(owner, origin="http://moot.test:8700"):
    return owner.client.sign_in(NewSession(origin=origin)).url


def test_moot_open_signs_one_browser_in_once(moot, tmp_path):
    campaign, opened = moot.plan(), tmp_path / "opened"
    program = f"{sys.executable} -c \"import sys; open('{opened}', 'w').write(sys.argv[1])\" %s"
    done = moot.cli("open", campaign.id.upper(), env={"BROWSER": program})
    link = opened.read_text()
    parts = urlsplit(link)
    assert (done.returncode, done.stdout) == (0, "") and parts.hostname.endswith(".localhost")
    assert (parts.path, parts.query, parse_qs(parts.fragment)["campaign"]) == ("/open", "", [campaign.id])

    assert redeem(moot, link, Host="rebound.test").status_code == 403
    assert redeem(moot, link, Host="rebound.test", Origin="http://rebound.test").status_code == 401
    with signed_in(moot, link) as http:
        assert redeem(moot, link).status_code == 401
        accepted = http.post(f"/v1/campaigns/{campaign.id}/actions", json={"type": "accept"}).json()
        assert accepted["decisions"][0]["by"] == "local"
        assert http.get("/v1/operator/owners").status_code == http.get("/metrics").status_code == 403
        assert http.post("/v1/sessions", json={"origin": moot.running.url}).status_code == 403
        secrets = [parse_qs(parts.fragment)["code"][0], http.headers["Cookie"][-43:], http.headers["X-Moot-Key"]]
    kept = str(moot.sql("SELECT * FROM sessions")) + (moot.home / "logs/api.log").read_text()
    assert not any(secret in kept for secret in secrets) and moot.running.token not in link


def test_only_the_workspaces_own_pages_can_use_the_cookie(owner):
    with signed_in(owner, link_for(owner)) as http:

        def status(method, **changed):
            request = http.build_request(method, "/v1/councils" + "/none" * (method == "DELETE"))
            for name, value in changed.items():
                request.headers.pop(name := name.replace("_", "-"), None)
                request.headers.update({name: value} if value else {})
            return http.send(request).status_code

        assert (status("GET", Origin=None, X_Moot_Key=None), status("DELETE")) == (200, 404)
        assert status("GET", Origin=None, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="document") == 200
        assert status("GET", Origin=None, Sec_Fetch_Site="same-site", Sec_Fetch_Dest="script") == 403
        assert status("GET", Host="rebound.test:8700", Origin=None) == 401
        for forged in (
            {"X_Moot_Key": None},
            {"X_Moot_Key": "1"},
            {"Origin": None},
            {"Origin": "http://moot.test:5555"},
        ):
            assert status("DELETE", **forged) == 403
        assert status("DELETE", Sec_Fetch_Site="cross-site") == 403
        code = link_for(owner).partition("=")[2]
        assert status("GET", Cookie=f"moot-8700={code}") == 401
        assert status("GET", Cookie=f'other={{"a": "b c"}}; moot-8701=x; {http.headers["Cookie"]}') == 200


@pytest.mark.parametrize(
    ("origin", "name", "secure"),
    [("HTTPS://Moot.Test:443/", "__Host-moot", ["Secure"]), ("http://[::1]:81", "moot-81", [])],
)
def test_the_cookie_is_out_of_reach(owner, origin, name, secure):
    first, *attributes = redeem(owner, link_for(owner, origin)).headers["Set-Cookie"].split("; ")
    assert first.startswith(f"{name}=")
    assert set(attributes) == {"HttpOnly", "Max-Age=604800", "Path=/", "SameSite=strict", *secure}
    with signed_in(owner, link_for(owner, origin)) as http:
        assert http.get("/v1/campaigns").is_success


@pytest.mark.parametrize("ending", ["sign out", "expiry", "revocation"])
def test_a_session_ends_with_its_streams(owner, ending):
    campaign, unused = owner.plan(), link_for(owner)
    with signed_in(owner, link_for(owner)) as http:
        with http.stream("GET", f"/v1/campaigns/{campaign.id}/events?stay=1&last=1") as stream:
            lines = stream.iter_lines()
            assert '"ready"' in next(lines)
            if ending == "sign out":
                assert "Max-Age=0" in http.delete("/v1/sessions/current").headers["Set-Cookie"]
            elif ending == "expiry":
                owner.sql(
                    "UPDATE sessions SET expires_at = now() FROM tokens WHERE owner = %s AND tokens.digest = token",
                    owner.name,
                )
            else:
                owner.sql("UPDATE tokens SET revoked_at = now() WHERE owner = %s", owner.name)
            assert not any(line.startswith("data") for line in lines)
        for path, kind in (("/", "text/html"), ("/v1/campaigns", "application/json")):
            refused = http.get(path)
            assert (
                refused.status_code == 401 and "moot open" in refused.text and kind in refused.headers["Content-Type"]
            )
            assert "default-src 'none'" in refused.headers["Content-Security-Policy"]
    assert redeem(owner, unused).status_code == (200 if ending == "sign out" else 401)


def test_a_session_holds_on_an_api_that_started_after_it(owner):
    link, servers = link_for(owner), owner.running
    env = os.environ | {"MOOT_DATABASE_URL": servers.database_url, "MOOT_REDIS_URL": servers.redis_url}
    with signed_in(owner, link) as http, socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "moot_services.api", f"--fd={listener.fileno()}"]
        with subprocess.Popen(command, env=env | {"MOOT_HOME": str(owner.home)}, pass_fds=[listener.fileno()]) as api:
            try:
                replica = f"http://127.0.0.1:{listener.getsockname()[1]}"
                assert http.delete(f"{replica}/v1/sessions/current", timeout=60).status_code == 204
            finally:
                api.terminate()
        assert http.get("/v1/campaigns").status_code == 401
