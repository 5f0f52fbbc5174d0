"""Announce the Wyoming server with zeroconf (mDNS), so that Home Assistant offers to add it."""

import ipaddress
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from lt_tts.errors import UserError, import_extra

SERVICE_TYPE = "_wyoming._tcp.local."

_MDNS_GROUP = ("224.0.0.251", 5353)
# A DNS label has 63 bytes, and zeroconf adds a suffix such as "-2" to a name that is taken.
_MAX_NAME_BYTES = 59

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Announcement:
    """What is announced.

    Args:
        name: The service's name, by which Home Assistant tells servers apart.
        address: An IPv4 address that the server listens on. Only its network is told.
        port: The server's port.
    """

    name: str
    address: str
    port: int


def plan_announcement(host: str, port: int, name: str | None) -> Announcement:
    """Check that a server which is bound to the IP address `host` can be announced."""
    import_extra("zeroconf", "serve", "--zeroconf")
    if not name:
        name = f"lt-tts-{socket.gethostname().partition('.')[0][:40]}-{port}"
    if (
        len(name.encode(errors="replace")) > _MAX_NAME_BYTES
        or "." in name
        or not name.isprintable()
    ):
        raise UserError(
            f"--zeroconf {name!r} is not a service name. Give at most {_MAX_NAME_BYTES} letters, "
            "digits and hyphens, or no name."
        )
    address = ipaddress.ip_address(host)
    if address.version != 4:
        raise UserError("--zeroconf needs an IPv4 address. Give --wyoming-host one, or 0.0.0.0.")
    return Announcement(name, _find_main_address() if address.is_unspecified else host, port)


@asynccontextmanager
async def announce(announcement: Announcement) -> AsyncIterator[None]:
    """Announce the server, and withdraw the announcement on exit."""
    from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

    info = AsyncServiceInfo(
        SERVICE_TYPE,
        f"{announcement.name}.{SERVICE_TYPE}",
        port=announcement.port,
        parsed_addresses=[announcement.address],
    )
    try:
        zeroconf = AsyncZeroconf(interfaces=[announcement.address])
    except OSError as error:
        raise UserError(
            f"Cannot announce on {announcement.address} ({error.strerror}). Leave out --zeroconf, "
            "and enter the address in Home Assistant."
        ) from error
    async with zeroconf:
        await zeroconf.async_register_service(info, allow_name_change=True)
        log.info("Wyoming is announced as %s, at %s.", info.get_name(), announcement.address)
        yield


def _find_main_address() -> str:
    """Return this machine's address on the network to which it sends multicast traffic.

    Announcing every address would include those of container bridges, which others cannot reach.
    """
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(_MDNS_GROUP)  # This only looks up the route, and sends nothing.
        except OSError as error:
            raise UserError(
                f"--zeroconf found no network to announce on ({error.strerror}). Give "
                "--wyoming-host this machine's address."
            ) from error
        return probe.getsockname()[0]
