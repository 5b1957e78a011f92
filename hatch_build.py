"""Build hook that puts the viewer's JavaScript libraries, with their licences, in viewer/static/.

They come from the npm packages that pyproject.toml pins. Git ignores them, and wheels and sdists carry them.
"""

import base64
import hashlib
import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ScriptsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for name, pin in self.config["scripts"].items():
            script, licence = f"viewer/static/{name}.js", f"viewer/static/{name}.LICENSE.txt"
            _install(pin, Path(self.root, script), Path(self.root, licence))
            build_data["artifacts"] += [script, licence]


def _install(pin: dict[str, str], script: Path, licence: Path) -> None:
    """Writes a package's script and licence, unless the script's first line shows that they are current."""
    package = f"{pin['package']}@{pin['version']}"
    header = f"/*! {pin['file']} of {package} ({pin['integrity']}). See {licence.name}. */\n".encode()
    if licence.exists() and script.exists() and script.read_bytes().startswith(header):
        return
    try:
        tarball = _npm_pack(package) if shutil.which("npm") else _download(pin["package"], pin["version"])
    except OSError as error:
        raise SystemExit(
            f"can't get {package} from the npm registry: {error}\nTo use a mirror, set NPM_CONFIG_REGISTRY."
        ) from None
    if f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}" != pin["integrity"]:
        raise SystemExit(f"the registry's {package} doesn't have the hash that pyproject.toml pins")
    with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
        for target, member, prefix in ((licence, "LICENSE", b""), (script, pin["file"], header)):
            content = archive.extractfile(f"package/{member}")
            assert content
            target.write_bytes(prefix + content.read())


def _npm_pack(package: str) -> bytes:
    """Returns a package's tarball from npm, which knows the user's mirror, proxy and login."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["npm", "pack", "--ignore-scripts", "--loglevel=error", package]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise OSError(done.stderr.strip())
        return next(Path(folder).glob("*.tgz")).read_bytes()


def _download(package: str, version: str) -> bytes:
    """Returns a package's tarball on a machine that has no npm."""
    with urllib.request.urlopen(f"{_registry()}/{package}/-/{package}-{version}.tgz", timeout=60) as response:
        return bytes(response.read())


def _registry() -> str:
    """Returns the registry named by the environment, or else by ~/.npmrc, or else npm's default."""
    npmrc = Path.home() / ".npmrc"
    in_npmrc = re.findall(
        r"""(?m)^\s*registry\s*=\s*["']?([^\s"']+)""", npmrc.read_text() if npmrc.exists() else ""
    )
    in_environment = os.environ.get("npm_config_registry") or os.environ.get("NPM_CONFIG_REGISTRY")  # noqa: SIM112
    return (in_environment or ["https://registry.npmjs.org", *in_npmrc][-1]).rstrip("/")
