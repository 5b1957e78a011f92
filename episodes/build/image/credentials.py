"""Asks Docker's credential helper for a login.

skopeo reads Docker's and Podman's files itself. But it ignores `credsStore`, which `docker login` uses on most
desktops, and it asks a helper for Docker Hub under another name than Docker gave.
"""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

from pydantic import BaseModel, ValidationError

from episodes.build.image import names
from versions.errors import HostError

_TOKEN_USER = "<token>"  # the secret is then an OAuth refresh token
_WAIT_S = 120  # a keyring may ask for its passphrase


class _DockerSettings(BaseModel):
    auths: dict[str, object] | None = None
    credHelpers: dict[str, str] | None = None
    credsStore: str | None = None


class _Login(BaseModel):
    Username: str
    Secret: str


def auth_file(host: str) -> bytes | None:
    """Returns the content of an auth file for one registry, or None to let skopeo look for itself."""
    if os.environ.get("REGISTRY_AUTH_FILE") or not (found := _helper_for(host)):
        return None
    if not (login := _ask(*found)):
        return None
    is_token = login.Username == _TOKEN_USER
    pair = f"{login.Username}:{'' if is_token else login.Secret}"
    entry = {"auth": base64.b64encode(pair.encode()).decode()}
    return json.dumps(
        {"auths": {host: entry | {"identitytoken": login.Secret} if is_token else entry}}
    ).encode()


def _helper_for(host: str) -> tuple[str, str] | None:
    """Returns the helper's program, and the name under which Docker logged in to the registry."""
    folder = os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    try:
        settings = _DockerSettings.model_validate_json(Path(folder, "config.json").read_bytes())
    except (OSError, ValidationError):  # skopeo reads the same file, and reports what is wrong with it
        return None
    helpers = dict.fromkeys(settings.auths or (), settings.credsStore) | (settings.credHelpers or {})
    for server, helper in helpers.items():
        if helper and names.canonical_host(re.sub(r"^https?://|/.*", "", server)) == host:
            return f"docker-credential-{helper}", server
    return None


def _ask(program: str, server: str) -> _Login | None:
    """Asks a credential helper for a login. Its output is never shown, as it may hold the secret."""
    try:
        done = subprocess.run([program, "get"], input=server.encode(), capture_output=True, timeout=_WAIT_S)
        if done.returncode and b"credentials not found" in done.stdout + done.stderr:
            return None
        return _Login.model_validate_json(done.stdout)
    except (OSError, subprocess.TimeoutExpired, ValidationError):
        raise HostError(
            f"{program}, which Docker's config.json names for {server}, is missing or gave no login",
            f"try `echo {server} | {program} get`, or name another auth file in REGISTRY_AUTH_FILE",
        ) from None
