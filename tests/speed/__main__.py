"""Measures Coldbench beside its floor and its peers: `make benchmark`, or with ARGS naming some sections."""

import os
import sys
import tempfile
from pathlib import Path

from tests.speed import (
    attempts,
    crowd,
    exports,
    gateway,
    harness,
    history,
    machines,
    projects,
    protocol,
    stores,
    tables,
)

SECTIONS = {
    "peers": attempts.peers,
    "ordinary": attempts.ordinary,
    "protocol": protocol.measure,
    "memory": attempts.memory,
    "harness": harness.measure,
    "crowd": crowd.measure,
    "exports": exports.measure,
    "audit": exports.audit,
    "projects": projects.measure,
    "machines": machines.measure,
    "gateway": gateway.measure,
    "stores": stores.measure,
    "tables": tables.measure,
    "history": history.measure,
}

if unknown := set(sys.argv[1:]) - SECTIONS.keys():
    sys.exit(f"there is no section {min(unknown)}; choose from {', '.join(SECTIONS)}")
print(f"{os.cpu_count()} cores, Linux {os.uname().release}, load {os.getloadavg()[0]:.1f}")
for name in sys.argv[1:] or SECTIONS:
    print(f"\n{name}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        SECTIONS[name](Path(folder))
