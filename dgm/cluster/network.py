"""The address by which other nodes reach this one. A worker's script runs this with the driver's address."""

import socket
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import ip_address
from itertools import islice

TRIED_PEERS = 10


def _route(peer: str) -> str:
    """This end of the route to a peer. Connecting a UDP socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((peer, 1))
        return str(probe.getsockname()[0])


def own_address(peers: Callable[[], Iterable[str]]) -> str:
    """That of this node's name. Debian and Ubuntu make that 127.0.1.1, so then the one that faces a peer."""
    with suppress(OSError):
        if not ip_address(address := socket.gethostbyname(socket.gethostname())).is_loopback:
            return address
    for peer in islice(dict.fromkeys(peers()), TRIED_PEERS):
        with suppress(OSError):
            if not ip_address(address := _route(peer)).is_loopback:
                return address
    return "127.0.0.1"


if __name__ == "__main__":
    print(own_address(lambda: sys.argv[1:]))
