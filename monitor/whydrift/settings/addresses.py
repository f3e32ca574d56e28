"""The addresses that whydrift listens on."""

import re
from ipaddress import ip_address

_LISTEN = re.compile(r"(?:\[(?P<six>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def split_listen(listen: str) -> tuple[str, int]:
    match = _LISTEN.fullmatch(listen.strip())
    if not match or int(match["port"]) > 65535:
        raise ValueError("should be a host and a port, such as 127.0.0.1:8797")
    return match["six"] or match["host"], int(match["port"])


def local_url(host: str, port: int) -> str:
    """Where a program on this machine reaches a server that listens on `host`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
