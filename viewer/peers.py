"""Finds who is at the other end of a connection: an account on this host, or else an address."""

import ipaddress
import pwd
import socket
import struct
from contextlib import suppress

from versions.errors import InputError

type Address = ipaddress.IPv4Address | ipaddress.IPv6Address
type Peer = int | Address  # a user id, or another host


def named(name: str) -> Peer:
    """Reads the value of `--proxy`."""
    try:
        address = _plain(name)
    except ValueError:
        try:
            return int(name) if name.isdecimal() else pwd.getpwnam(name).pw_uid
        except KeyError:
            raise InputError(f"--proxy: {name!r} is neither an account nor an IP address") from None
    with suppress(OSError), socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as own:
        own.bind((str(address), 0))
        raise InputError(
            f"--proxy: every account on this host can connect from {name}", "name the proxy's account instead"
        )
    return address


def is_one_of(peers: frozenset[Peer], host: str, port: int, own_port: int) -> bool:
    address = _plain(host)
    return address in peers or _account_at(address, port, own_port) in peers


def _plain(host: str) -> Address:
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


def _account_at(address: Address, port: int, own_port: int) -> int | None:
    """Returns the user id of the local socket that is connected to us from an address and port."""
    mapped = address.packed if address.version == 6 else b"\0" * 10 + b"\xff\xff" + address.packed
    for table, packed in (("tcp", address.packed), ("tcp6", mapped)):
        words = struct.unpack(f"={len(packed) // 4}I", packed)
        local = "".join(f"{word:08X}" for word in words) + f":{port:04X}"
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as rows:
            for row in (line.split() for line in rows if local in line):
                # A socket that its process has closed has no inode, and reads as root's.
                if row[1] == local and row[2].endswith(f":{own_port:04X}") and row[9] != "0":
                    return int(row[7])
    return None
