"""The number of the current protocol (the rules of execution in viewer/protocol/). Versions include it.

A release executes only the current protocol. It reads, verifies, shows and exports the records of all.
"""

from versions.errors import HostError

CURRENT = 3
LAST_RELEASE = {1: "0.2.0", 2: "0.2.0"}  # the last release that executes each earlier protocol
KNOWN = (*LAST_RELEASE, CURRENT)


def refuse_unknown(protocol: int | None) -> None:
    if protocol not in KNOWN:
        raise HostError(
            f"this version follows protocol {protocol}, which this release can't run", "upgrade Coldbench"
        )


def upgrade_note(what: str, protocol: int | None) -> str:
    return f"note: {what} is of protocol {protocol}; its stored files now run under the rules of protocol {CURRENT}"
