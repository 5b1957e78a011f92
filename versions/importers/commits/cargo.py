"""How a Rust project's crates are fetched, and its tests run."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from versions.importers.commits.environment import DEPS, MAKE_DEPS, Environment, debian
from versions.importers.commits.history import Commit

_HOME = f"{DEPS}/cargo"
_GROUPS = ("dependencies", "dev-dependencies", "build-dependencies")


def environment(commit: Commit, parent: Commit) -> Environment:
    """Each test file is built and run by itself, or one that doesn't compile would keep all from running."""
    manifest = parent.toml("Cargo.toml")
    fetch = _placeholders(manifest) if _needs_no_crate(parent) else "CARGO_NET_OFFLINE=false cargo fetch"
    targets = [
        found[1]
        for path in commit.files
        if (found := re.search(r"(?:^|/)tests/([\w-]+)(?:/main)?\.rs$", path))
    ]
    command = "cargo test --workspace"
    if targets:
        each = "; ".join(f"{command} --test {target}" for target in sorted(set(targets)))
        command = f"{{ {command} --lib; {each}; }}"
    return Environment(
        command,
        None,
        keys={
            "toolchain": debian("cargo", "gcc", "libc6-dev", "pkg-config"),
            "env": {"CARGO_HOME": _HOME, "CARGO_NET_OFFLINE": "true"},
            "setup": f"{MAKE_DEPS} && {fetch}",
        },
    )


def _dependencies(manifest: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    for table in (manifest, *manifest.get("target", {}).values()):
        for group in _GROUPS:
            for name, wanted in table.get(group, {}).items():
                yield name, {"version": wanted} if isinstance(wanted, str) else wanted


def _needs_no_crate(commit: Commit) -> bool:
    """Says whether the project is one crate whose dependencies are all optional, and off by default."""
    manifest = commit.toml("Cargo.toml")
    features = manifest.get("features", {})
    enabled = list(features.get("default", ()))
    for name in enabled:  # grows by what each enables
        enabled += [more for more in features.get(name, ()) if more not in enabled]
    used = {name.removeprefix("dep:").partition("/")[0] for name in enabled}
    is_alone = "workspace" not in manifest and "Cargo.lock" not in commit.files
    return is_alone and all(
        wanted.get("optional")
        and name not in used
        and re.fullmatch(r"[\^~=]?[\d.]+", wanted.get("version", ""))
        for name, wanted in _dependencies(manifest)
    )


def _placeholders(manifest: Any) -> str:
    """Returns a command that puts empty crates in the registry's place. Cargo resolves even those it won't build."""
    files = {
        "config.toml": f'[source.crates-io]\nreplace-with = "unused"\n[source.unused]\ndirectory = "{_HOME}/unused"\n'
    }
    named = [feature for features in manifest.get("features", {}).values() for feature in features]
    for name, wanted in _dependencies(manifest):
        package, version = (
            wanted.get("package", name),
            ".".join([*re.findall(r"\d+", wanted["version"]), "0", "0"][:3]),
        )
        features = {
            *wanted.get("features", ()),
            *(each.partition("/")[2] for each in named if re.match(rf"{re.escape(name)}\??/", each)),
        }
        lines = ["[package]", f"name = {json.dumps(package)}", f'version = "{version}"', "[features]"]
        folder = f"unused/{re.sub(r'\W', '_', package)}-{version}"
        files[f"{folder}/Cargo.toml"] = "\n".join(
            [*lines, *(f"{json.dumps(each)} = []" for each in sorted(features))]
        )
        files |= {f"{folder}/src/lib.rs": "", f"{folder}/.cargo-checksum.json": '{"files": {}}'}
    steps = (
        f"printf %s {shlex.quote(text)} | install -D -m 644 /dev/stdin {_HOME}/{path}"
        for path, text in files.items()
    )
    return " && ".join([f"mkdir -p {_HOME}/unused", *steps])
