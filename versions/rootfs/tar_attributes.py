"""Turns a tar header into the owner, mode, time and extended attributes of a machine's file."""

import re
import stat
import struct
import tarfile
from decimal import Decimal

from versions.rootfs.root_layers import USERS, Attributes

NOBODY = 65534  # stands for every id that a machine doesn't have
_LATEST_NS = 2**63 - 1
_XATTR = "SCHILY.xattr."
_ACCESS, _DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
_AS_TEXT = {_ACCESS: "SCHILY.acl.access", _DEFAULT: "SCHILY.acl.default"}

# The kernel's form of an access list: a version, then a tag, permissions and an id for each rule.
_VERSION, _RULE, _NO_ID = struct.pack("<I", 2), struct.Struct("<HHI"), 0xFFFFFFFF
_OWNER, _USER, _OWN_GROUP, _GROUP, _MASK, _OTHER = 1, 2, 4, 8, 16, 32
_UNNAMED = {"user": _OWNER, "group": _OWN_GROUP, "mask": _MASK, "other": _OTHER}
_NAMED = {"user": _USER, "group": _GROUP}
_TEXT_RULE = re.compile(r"(user|group|mask|other):([^:,\n]*):([r-][w-][x-])(?::([0-9]{1,10}))?")

type _Rules = dict[tuple[int, int], int]  # permissions, by tag and id


def attributes(header: tarfile.TarInfo) -> Attributes:
    uid, gid, time_ns = _id(header.uid), _id(header.gid), _time_ns(header)
    if header.issym():
        return Attributes(stat.S_IFLNK | 0o777, uid, gid, time_ns)
    kind = stat.S_IFDIR if header.isdir() else stat.S_IFIFO if header.isfifo() else stat.S_IFREG
    xattrs = _access_lists(header) | ({} if header.isfifo() else _user_xattrs(header))
    pairs = sorted(
        (_bytes(name).decode("latin-1"), value.decode("latin-1")) for name, value in xattrs.items()
    )
    return Attributes(kind | header.mode & 0o7777, uid, gid, time_ns, tuple(pairs))


def _id(number: int) -> int:
    return number if 0 <= number < USERS else NOBODY


def _time_ns(header: tarfile.TarInfo) -> int:
    """Returns the modification time, preferring the PAX header, as tarfile's float loses nanoseconds."""
    exact = re.fullmatch(r"-?[0-9]{1,19}(\.[0-9]{1,30})?", header.pax_headers.get("mtime", ""))
    seconds = Decimal(exact[0]) if exact else Decimal(header.mtime)
    return max(-_LATEST_NS, min(_LATEST_NS, int(seconds * 10**9))) if seconds.is_finite() else 0


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _user_xattrs(header: tarfile.TarInfo) -> dict[str, bytes]:
    """Returns the `user.*` attributes, except `user.overlay.*`, which overlayfs would act on."""
    return {
        key.removeprefix(_XATTR): _bytes(value)
        for key, value in header.pax_headers.items()
        if key.startswith(f"{_XATTR}user.") and not key.startswith(f"{_XATTR}user.overlay.")
    }


def _access_lists(header: tarfile.TarInfo) -> dict[str, bytes]:
    """Returns the POSIX ACLs, from the kernel's form (Go, `tar --xattrs`) or from text (`tar --acls`)."""
    lists = {}
    for name in (_ACCESS, _DEFAULT) if header.isdir() else (_ACCESS,):
        rules = _binary_rules(_bytes(header.pax_headers.get(_XATTR + name, ""))) or _text_rules(
            header.pax_headers.get(_AS_TEXT[name], "")
        )
        tags = {tag for tag, _ in rules}
        only_a_mode = name == _DEFAULT and tags == {_OWNER, _OWN_GROUP, _OTHER}
        if only_a_mode or tags >= {_OWNER, _OWN_GROUP, _MASK, _OTHER}:
            lists[name] = _VERSION + b"".join(
                _RULE.pack(tag, allowed, who) for (tag, who), allowed in sorted(rules.items())
            )
    return lists


def _binary_rules(data: bytes) -> _Rules:
    if not data.startswith(_VERSION) or len(data) % _RULE.size != len(_VERSION):
        return {}
    return {
        (tag, _id(who) if tag in _NAMED.values() else _NO_ID): allowed & 7
        for tag, allowed, who in _RULE.iter_unpack(data[len(_VERSION) :])
        if tag in (*_NAMED.values(), *_UNNAMED.values())
    }


def _text_rules(text: str) -> _Rules:
    """Parses a text ACL. A rule with a name but no id is left out, as the name belongs to another host."""
    rules = {}
    for kind, name, letters, number in _TEXT_RULE.findall(text):
        allowed = sum(bit for letter, bit in zip(letters, (4, 2, 1), strict=True) if letter != "-")
        if not name:
            rules[_UNNAMED[kind], _NO_ID] = allowed
        elif kind in _NAMED and re.fullmatch("[0-9]{1,10}", number or name):
            rules[_NAMED[kind], _id(int(number or name))] = allowed
    return rules
