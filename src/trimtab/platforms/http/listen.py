"""Opens the socket that a server listens on."""

import socket


def listening_socket(host: str, port: int, backlog: int | None = None) -> socket.socket:
    """Without a host it is on every address, of IPv6 too where the machine has that."""
    is_dual = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=backlog, dualstack_ipv6=is_dual)
