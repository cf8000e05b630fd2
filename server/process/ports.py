"""The ports that a gateway listens on."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from floorcast.errors import FloorcastError


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen(host: str, port: int, shared: bool = False) -> socket.socket:
    """A listening socket, which shares its port with nothing unless it is `shared`."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found)  # IPv4 first
        return socket.create_server(
            address,
            family=family,
            backlog=socket.SOMAXCONN,
            reuse_port=shared,
            dualstack_ipv6=address[0] == "::",
        )
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise FloorcastError(f"cannot listen on {join_address(host, port)}: {cause}") from None


def listen_shared(address: str) -> socket.socket:
    """A worker's socket on the reserved port. As in gRPC, 0.0.0.0 takes in IPv6 too."""
    host, _, port = address.rpartition(":")
    everywhere = host == "0.0.0.0" and socket.has_dualstack_ipv6()
    return listen("::" if everywhere else host, int(port), shared=True)


@contextmanager
def reserved_port(host: str, port: int) -> Iterator[tuple[str, int]]:
    """Hold a port that workers can share, and that another gateway finds in use.

    SO_REUSEPORT would let a second gateway take half of the connections, so the port is first
    taken without it. The socket that then holds it does not listen, and so is given no callers.
    """
    with listen(host, port) as sole, socket.socket(sole.family) as holder:
        for each in (sole, holder):
            each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(sole.getsockname())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        sole.close()
        yield holder.getsockname()[:2]
