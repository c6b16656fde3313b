"""`moot open`: a link that signs a browser in."""

import errno
import os
import socket
import sys
import webbrowser
from contextlib import suppress
from urllib.parse import urlsplit

from moot import files
from moot.client import Client
from moot.document import Campaign
from moot.errors import MootError
from moot.settings import Settings
from moot.snapshot.manifest import digest
from moot.workspace import NewSession
from moot_services.cli import notebook, output, service
from moot_services.local import stack
from moot_services.local.layout import Home


def run(campaign_id: str | None, *, only_print: bool) -> None:
    client = service.connect("start")
    campaign = client.get(campaign_id) if campaign_id is not None else None
    if campaign and not stack.is_at(Settings(), client.url):  # the local stack looks at the folder itself
        _report_project(client, campaign)
    fields = {"origin": _origin(client.url), "campaign": campaign and campaign.id}
    link = client.sign_in(files.validated(NewSession, fields, "MOOT_URL")).url
    if not only_print and _has_browser() and webbrowser.open(link):
        output.say("The workspace is open in your browser. If it is not, `moot open --print` gives a link.")
    else:
        output.say("Open this link within a minute. It works once.")
        output.result(link)


def _report_project(client: Client, campaign: Campaign) -> None:
    source = notebook.source_of(campaign.id)
    if source and source.root and campaign.snapshot:
        try:
            client.report_tree(campaign.id, source.seal().manifest.tree)
        except MootError as error:
            output.say(f"Warning: cannot tell whether the project has moved since the snapshot: {error}")


def _has_browser() -> bool:
    """With no display, Python would start one that runs in the terminal, and no scripts."""
    return sys.platform != "linux" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _origin(url: str) -> str:
    """A browser gives a host's cookies to all of its ports. So on loopback, where any program may be serving, the
    workspace goes by a name of its own, which no other page can guess."""
    parts, settings = urlsplit(url), Settings()
    if parts.scheme != "http" or parts.hostname not in ("127.0.0.1", "localhost"):
        return url
    identity, port = Home(settings.home).identity(), parts.port or 80
    secret = identity.token if identity and stack.is_at(settings, url) else settings.token
    name = f"moot-{digest(f'workspace {secret}'.encode())[:16]}.localhost"
    if not _resolves(name) or (parts.hostname == "127.0.0.1" and _taken_on_ipv6(port)):
        return url
    return parts._replace(netloc=f"{name}:{port}").geturl()


def _resolves(name: str) -> bool:
    """Chrome and Firefox take any such name for loopback. Safari asks the system."""
    with suppress(OSError):
        return sys.platform != "darwin" or bool(socket.getaddrinfo(name, None))
    return False


def _taken_on_ipv6(port: int) -> bool:
    """A browser tries ::1 first for such a name, and the link must not go to another program there."""
    try:
        socket.create_server(("::1", port), family=socket.AF_INET6).close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False
