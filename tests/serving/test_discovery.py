"""Discovery with zeroconf. Nothing here is sent anywhere but to the loopback address."""

import os
import queue
import re
import signal
import sys
from unittest.mock import MagicMock

import pytest
from zeroconf import ServiceBrowser, ServiceStateChange, Zeroconf

from lt_tts.errors import UserError
from lt_tts.serving import discovery
from tests.cli.commands import Process


@pytest.mark.slow
def test_the_server_is_found_and_says_when_it_leaves(vits):
    name = f"test-{os.getpid()}"
    full_name = f"{name}._wyoming._tcp.local."
    changes = queue.Queue()

    def record(name, state_change, **_):
        if name == full_name and state_change != ServiceStateChange.Updated:
            changes.put(state_change)

    flags = f"--port 0 --wyoming-port 0 --zeroconf {name}".split()
    with (
        Zeroconf(interfaces=["127.0.0.1"]) as zeroconf,
        Process([sys.executable, "-m", "lt_tts", "serve", vits, *flags]) as server,
    ):
        ServiceBrowser(zeroconf, "_wyoming._tcp.local.", handlers=[record])
        assert changes.get(timeout=120) == ServiceStateChange.Added
        info = zeroconf.get_service_info("_wyoming._tcp.local.", full_name)
        port = int(re.search(r"tcp://127\.0\.0\.1:(\d+)", server.output)[1])
        assert (info.parsed_addresses(), info.port) == (["127.0.0.1"], port)
        server.popen.send_signal(signal.SIGTERM)
        assert changes.get(timeout=30) == ServiceStateChange.Removed
        assert "Traceback" not in server.finish(-signal.SIGTERM)


@pytest.mark.parametrize(
    ("host", "announced"),
    [("127.0.0.1", "127.0.0.1"), ("192.0.2.7", "192.0.2.7"), ("0.0.0.0", "192.0.2.1")],
)
def test_only_an_address_that_is_listened_on_is_announced(host, announced, monkeypatch):
    sockets = MagicMock()
    sockets.gethostname.return_value = "den.example"
    sockets.socket().__enter__().getsockname.return_value = ("192.0.2.1", 1)
    monkeypatch.setattr(discovery, "socket", sockets)
    expected = discovery.Announcement("lt-tts-den-10200", announced, 10200)
    assert discovery.plan_announcement(host, 10200, "") == expected


def test_an_ipv6_address_is_explained():
    with pytest.raises(UserError, match="needs an IPv4 address"):
        discovery.plan_announcement("::1", 10200, "den")
