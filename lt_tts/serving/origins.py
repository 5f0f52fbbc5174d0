"""Keep web pages from using the server through the browser of someone who can reach it."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from lt_tts.errors import UserError
from lt_tts.serving.service import RequestError

# Nobody can register these, so no web site can point one of them at this machine.
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".home.arpa")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def parse_origin(value: str) -> str:
    """Return a value of `--allow-origin` in the form that browsers send."""
    if value == "*":
        return value
    scheme, _, address = value.lower().removesuffix("/").partition("://")
    if not scheme or not _host_name(address) or set(address) & set("/*?#@, "):
        raise UserError(
            f"--allow-origin {value!r} is not an origin. Give a scheme and a host with no path, "
            "such as http://localhost:3000, or '*'. Repeat the flag for several."
        )
    return f"{scheme}://{address.removesuffix(_DEFAULT_PORTS.get(scheme, ''))}"


def require_allowed_origin(origin: str | None, allowed: Collection[str]) -> None:
    """Refuse a request from a web page that is not allowed.

    Browsers send `Origin` with every POST. Other programs send none, and are accepted.
    """
    if origin is not None and origin not in allowed and "*" not in allowed:
        raise RequestError(
            f"Requests from the web page at {origin[:100]!r} are not allowed. If you trust it, "
            "give the server that address with --allow-origin.",
            "origin_not_allowed",
            status=403,
        )


def require_private_host(host: str | None, allowed: Collection[str]) -> None:
    """Refuse a public host name, to prevent DNS rebinding.

    A site that points its own name at this machine can send GET requests without `Origin`.
    """
    name = _host_name(host or "")
    if "*" in allowed or name in (urlsplit(origin).hostname for origin in allowed):
        return
    if "." in name and not name.endswith(_PRIVATE_SUFFIXES) and not _is_ip_address(name):
        raise RequestError(
            f"This server does not answer to the name {name[:100]!r}. If a proxy of yours has that "
            "name, give the server --api-key, or the proxy's address with --allow-origin.",
            "host_not_allowed",
            status=403,
        )


def _host_name(address: str) -> str:
    try:
        return urlsplit(f"//{address}").hostname or ""
    except ValueError:
        return ""


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
