"""The number of the rules of execution. It is hashed into every version, and viewer/protocol/ has each set of rules.

A release executes only the current protocol. It reads, verifies, shows and exports the records of all.
"""

from versions.errors import HostError

CURRENT = 2
LAST_RELEASE = {1: "0.2.0"}  # that executes each earlier protocol
KNOWN = (*LAST_RELEASE, CURRENT)


def refuse_unknown(protocol: int | None) -> None:
    if protocol not in KNOWN:
        raise HostError(
            f"this version follows protocol {protocol}, which this release can't run", "upgrade Coldbench"
        )


def upgrade_note(what: str, protocol: int | None) -> str:
    return f"note: {what} is of protocol {protocol}; its stored files now run under the rules of protocol {CURRENT}"
