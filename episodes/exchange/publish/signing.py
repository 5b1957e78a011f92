"""Signs and checks a file with an SSH key, through `ssh-keygen -Y`."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from versions import text
from versions.errors import HostError, InputError

NAMESPACE = "coldbench"  # so that a signature made for anything else doesn't count
_PUBLIC_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+(AAAA[A-Za-z0-9+/]+=*)", re.MULTILINE)


def _ssh_keygen(*arguments: str | Path, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    if not (program := shutil.which("ssh-keygen")):
        raise HostError("signatures need ssh-keygen, which is not installed", "runner doctor --fix")
    return subprocess.run([program, "-Y", *arguments], input=given, capture_output=True)


def require_key(key: Path) -> None:
    """Refuses early what `sign` would refuse only after all the work."""
    if not key.is_file():
        raise InputError(f"--sign: there is no key at {key}", "make one with: ssh-keygen -t ed25519")


def sign(file: Path, key: Path) -> str:
    """Writes FILE.sig, and returns the key's fingerprint. A passphrase is asked for on the terminal."""
    made = _ssh_keygen("sign", "-n", NAMESPACE, "-f", key.absolute(), file.absolute())
    signature = file.with_name(f"{file.name}.sig")
    if made.returncode or not (fingerprint := made_by(file, signature)):
        said = [
            line.strip("@ ") for line in made.stderr.decode(errors="replace").splitlines() if line.strip("@ ")
        ]
        raise InputError(
            f"ssh-keygen could not sign with {key}: {' '.join(said[-2:])}", "give an SSH private key"
        )
    return fingerprint


def public_keys(path: Path) -> list[str]:
    """Reads a .pub file, or a list of keys such as authorized_keys."""
    if not (found := _PUBLIC_KEY.findall(text.read(path, 1 << 20))):
        raise InputError(
            f"--signer: {path} holds no SSH public key", "give a file with a line such as `ssh-ed25519 AAAA…`"
        )
    return [" ".join(key) for key in found]


def made_by(file: Path, signature: Path) -> str | None:
    """Returns the fingerprint of the key that signed a file, or None if the signature is not of this file."""
    checked = _ssh_keygen("check-novalidate", "-n", NAMESPACE, "-s", signature, given=file.read_bytes())
    fingerprint = re.search(rb"SHA256:\S+", checked.stdout)
    return fingerprint[0].decode() if fingerprint and not checked.returncode else None


def is_by_one_of(keys: list[str], file: Path, signature: Path) -> bool:
    with tempfile.NamedTemporaryFile("w") as allowed:
        allowed.write("".join(f"publisher {key}\n" for key in keys))
        allowed.flush()
        arguments = ("-n", NAMESPACE, "-I", "publisher", "-f", allowed.name, "-s", str(signature))
        return not _ssh_keygen("verify", *arguments, given=file.read_bytes()).returncode
