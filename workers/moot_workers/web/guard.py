"""Which URLs and addresses a member may fetch. Nothing here connects to anything."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2

from moot.config import Network
from moot.errors import BadInput

Address = IPv4Address | IPv6Address

LONGEST_URL = 8000

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Not public, although `is_global` says so in some versions of Python. The first is Azure's host agent.
_SPECIAL = [
    ip_network(network)
    for network in ("168.63.129.16/32", "192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20")
]


def checked_url(written: str, base: httpx2.URL | None = None) -> httpx2.URL:
    """The URL, or the target of a redirect from `base`, if it is one to fetch."""
    if len(written) > LONGEST_URL:
        raise BadInput(f"the URL is longer than {LONGEST_URL:,} characters")
    try:
        url = base.join(written.strip()) if base else httpx2.URL(written.strip())
        host = url.host
    except (httpx2.InvalidURL, ValueError) as error:
        raise BadInput("the URL is malformed; write it as https://host/path") from error
    if url.scheme not in ("http", "https") or not host:
        raise BadInput("only http and https URLs can be fetched; write it as https://host/path")
    if url.userinfo:
        raise BadInput("a URL with a user name or password cannot be fetched")
    if url.port is not None and not 0 < url.port < 65536:
        raise BadInput(f"{url.port} is not a port")
    if "%" in host or (literal(host) is None and _numeric(host)):
        raise BadInput(f"{host[:80]} is an unusual spelling of an address; use a host name or the usual form")
    return url.copy_with(fragment=None)


def literal(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _numeric(host: str) -> bool:
    """Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and not all in the same way."""
    last = host.rstrip(".").rpartition(".")[2]
    return last.isdigit() or last.startswith("0x")


def permitted(address: Address, opened: Sequence[Network]) -> bool:
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(address in network for network in opened) or _public(address)


def _public(address: Address) -> bool:
    if address in _NAT64:  # how an IPv6-only network reaches IPv4 hosts
        address = IPv4Address(address.packed[-4:])
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _SPECIAL)


def system_resolver(host: str) -> list[str]:
    return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
