"""Finds the hosts, other than Debian, PyPI and npm, that an imported task's scripts would download from."""

import re
from collections.abc import Iterator

from versions import shell
from versions.importers.harbor import installs
from versions.shell import Command

_ADDRESS = re.compile(r"(?:\b(?:https?|ftp|git|s3)://(?:[^/@\s]*@)?|\bgit@)([\w-]+(?:\.[\w-]+)+)")
_LOCAL = re.compile(r"(127|10|0|192\.168)\.[\d.]+|.*\.(local|localhost|test|internal)")
_DEBIAN_SOURCES = "Debian's source packages"
_REGISTRIES = ("deb.debian.org", "pypi.org", "files.pythonhosted.org", "registry.npmjs.org")
_FETCHERS = ("curl", "wget", "aria2c", "yt-dlp", "svn", "hg")
_OTHER_REGISTRIES = {
    r"(conda|mamba|micromamba) (\S+ )*?(install|create|update)\b": "conda's channels",
    r"cargo (install|fetch)\b|rustup (install|update|toolchain|target|component)": "crates.io",
    r"go (get|mod download|install \S+@)": "Go's modules",
    r"(gem|bundle) install\b": "RubyGems",
    r"opam (init|install|update)\b": "opam",
    r"cpanm? ": "CPAN",
    r"(apk add|(yum|dnf|microdnf) (-\S+ )*install)\b": "another distribution's packages",
    r"add-apt-repository .*ppa:": "Launchpad",
    r"apt(-get)? (-\S+ )*(source|build-dep)\b": _DEBIAN_SOURCES,
    r"(playwright|puppeteer) install": "a browser's vendor",
    r"(huggingface-cli|hf) download": "a model hub",
}
# Whether these fetch depends on what is cached or what they are given, so they are no reason to skip a task.
_LIKELY_IN_CODE = {
    r"\b(from_pretrained|load_dataset|snapshot_download|hf_hub_download|SentenceTransformer)\(": "a model hub",
    r"\bdownload ?= ?True|\bnltk\.download|\bfetch_(openml|california|20news)|spacy download": "a data set's host",
    r"\btiktoken\.(get_encoding|encoding_for)": "a data set's host",
}
_LIKELY = _LIKELY_IN_CODE | {
    r"\binstall\.packages\(": "CRAN",
    r"\b(mvn|sbt|gradle) ": "Maven's repositories",
    r"\bcargo (build|run|test)\b": "crates.io",
    r"\buv python install|\buvx? .*(--python|-p)[ =]\d": "github.com",
}
_LEAST_PYTHON = re.compile(r'(?m)^# requires-python *= *"[>=~]= *3\.(\d{1,3})')
_FETCHING_PYTHON = re.compile(r"urlopen|urlretrieve|requests\.(get|post)|httpx|aiohttp")
_FETCHING_CODE = re.compile(rf"{_FETCHING_PYTHON.pattern}|\b(curl|wget|git clone)\b")


def hosts(text: str) -> list[str]:
    return [host for host in _ADDRESS.findall(text) if not _LOCAL.fullmatch(host)]


def fetch_in(script: str) -> str | None:
    """Describes the first command of a script that downloads something which no shelf can provide."""
    for command in shell.all_commands(script):
        if place := next(_places(command), None):
            return f"`{command}` fetches from {place}"
    if re.search(r"""\binstall\.packages\((?![^)]*repos *= *NULL)""", script):
        return "`install.packages` fetches from CRAN"
    return None


def fetched_by_build(scripts: list[str], programs: list[str], python: str) -> list[str]:
    """Returns where a Dockerfile's commands, and the programs that they name, are likely to fetch from."""
    places = {place for text in scripts for one in shell.all_commands(text) for place in _places(one)}
    for text in map(_only_code, (*scripts, *programs)):
        places.update(_likely(text, _LIKELY, _FETCHING_CODE))
    wanted = [int(minor) for text in programs for minor in _LEAST_PYTHON.findall(text)]
    if python and max(wanted, default=0) > int(python.partition(".")[2]):
        places.add("github.com")  # where uv gets a newer one
    return sorted(places - {*_REGISTRIES, _DEBIAN_SOURCES})


def fetched_by_python(script: str) -> list[str]:
    """Returns where the Python that a script holds is likely to fetch from."""
    return sorted({*_likely(_only_code(script), _LIKELY_IN_CODE, _FETCHING_PYTHON)} - {*_REGISTRIES})


def _likely(code: str, signs: dict[str, str], fetcher: re.Pattern[str]) -> Iterator[str]:
    yield from (place for pattern, place in signs.items() if re.search(pattern, code))
    if fetcher.search(code):
        yield from hosts(code)


def _only_code(script: str) -> str:
    for path, text in shell.written_files(script):
        if path.endswith((".yml", ".yaml", ".json", ".md", ".txt", ".html", ".log")):
            script = script.replace(text, "")
    return re.sub(r"(?m)^\s*#.*", "", script)


def _places(command: Command) -> Iterator[str]:
    line = " ".join([command.program, *command.arguments])
    if install := installs.read(command):
        indexes = [host for host in hosts(" ".join(install.indexes)) if host not in _REGISTRIES]
        yield from (*indexes, *hosts(" ".join(word.text for word in install.packages)))
    elif command.program in _FETCHERS or re.match(r"git .*\b(clone|fetch|pull|submodule)\b", line):
        yield from hosts(line)
    elif command.program == "aws" and "--no-sign-request" in line:
        yield "Amazon S3"
    yield from (place for pattern, place in _OTHER_REGISTRIES.items() if re.match(pattern, line))
