"""Runs build commands in a jail, with progress lines while they run and their log if they fail."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from episodes.build.builder import Builder
from episodes.workspace.jail import RUNNER, Jail
from sandbox import workers
from sandbox.config import Limits
from sandbox.output import Tail
from versions.errors import InputError
from versions.text import quoted_output

CERTIFICATES = "certificates.pem"
_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)
_NETWORK_VARIABLES = (
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "NPM_CONFIG_REGISTRY",
    "GOPROXY",
)
LIMITS = Limits(
    time_ms=3_600_000, memory_bytes=16 << 30, disk_bytes=16 << 30, processes=4096, output_bytes=1 << 30
)


class Log(Tail):
    """Keeps the end of a command's output, and reports its latest line every few seconds."""

    def __init__(self, say: Callable[[str], None] = workers.report) -> None:
        super().__init__(keep=6000)
        self._say, self._said_at = say, time.monotonic()

    def write(self, stream: int, at_ms: int, data: bytes) -> None:
        super().write(stream, at_ms, data)
        if time.monotonic() - self._said_at > 3 and (lines := self.text.strip().splitlines()):
            self._said_at = time.monotonic()
            self._say(f"  {lines[-1][:150]}")


def in_worker[T](builder: Builder, function: Callable[..., T], *args: Any) -> T:
    """Calls `function(objects, *args)` in a worker, where it can open jails. It must commit its objects."""
    builder.store.objects.commit()
    with workers.Workers() as pool:
        return pool.call(function, builder.store.objects, *args, on_report=builder.say)


def run_command(jail: Jail, argv: Sequence[str], label: str, network: bool = False) -> None:
    result = jail.run(argv, LIMITS, log := Log(), network=network)
    if result.exit_code != 0:
        how = (
            f"exited with code {result.exit_code}"
            if result.ended == "exited"
            else f"met its {result.ended.replace('_', ' ')}"
        )
        jail.objects.discard()
        raise InputError(f"{label} {how}:\n{quoted_output(log.text)}")


def certificates() -> bytes:
    """Returns the authorities that this host trusts, which may include a company's own."""
    bundles = [
        *map(os.environ.get, _CERTIFICATE_VARIABLES),
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
    ]
    return b"\n".join(
        Path(path).read_bytes() for path in dict.fromkeys(bundles) if path and os.path.isfile(path)
    )


def network_settings() -> dict[str, str]:
    """Returns the variables for this host's proxies, registries and certificates, and no others."""
    passed = {name: value for name, value in os.environ.items() if name.upper() in _NETWORK_VARIABLES}
    return passed | dict.fromkeys(_CERTIFICATE_VARIABLES, f"{RUNNER}/{CERTIFICATES}")


def keep_workspace(jail: Jail, label: str) -> str:
    start, _, skipped, *_ = jail.snapshot()
    if skipped:
        jail.objects.discard()
        raise InputError(
            f"{label} left {skipped[0][0].decode(errors='replace')}, which can't be frozen: it is {skipped[0][1]}"
        )
    jail.objects.commit()
    return start
