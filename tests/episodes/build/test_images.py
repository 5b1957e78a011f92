"""Images from files and from registries on loopback. No test reaches any other registry."""

import base64
import gzip
import json
import os
import shutil
import socket
import subprocess

import pytest

from episodes.build import image
from episodes.build.builder import Builder
from episodes.build.image import credentials, names
from episodes.store import Store
from sandbox import host_setup
from tests import images
from tests.driver import write
from tests.images import ARCHITECTURE, Blobs, member, tar, tar_of
from versions.errors import HostError, InputError
from versions.files import tree
from versions.rootfs import root_layers

BASE = tar(member("etc", "folder"), member("etc/old"), member("bin/su", content=b"su", mode=0o4755))
TOP = tar(member("etc/.wh.old"), member("srv/data", content=b"data", uid=33, gid=34, mode=0o600))
OTHER = tar_of({"other": b"other"})
SETTINGS = {"Env": ["A=first", "B=x=y", "A=second", "NO_VALUE"], "WorkingDir": "/srv"}
HERE, ELSEWHERE = f"linux/{ARCHITECTURE}", "linux/s390x"
PASSWORD = "s3cret-pa55word"
AUTH = base64.b64encode(f"ada:{PASSWORD}".encode()).decode()


class Reader:
    """Reads images into a store of its own, as one freeze after another would."""

    def __init__(self, store):
        self.store, self.said = store, []

    def __call__(self, reference, refresh=False):
        return image.read(Builder(self.store, self.said.append, refresh), "the toolchain", str(reference))

    def files(self, reference, refresh=False):
        root = root_layers.root_of(self(reference, refresh)[0])
        return [path.decode() for path, entry in tree.walk(self.store.objects, root) if entry.is_file]

    def error(self, reference, kind=InputError):
        with pytest.raises(kind) as caught:
            self(reference)
        assert caught.value.message.startswith("the toolchain: `image`: ")
        assert not [path for path in (self.store.root / "tmp").iterdir() if path.is_dir()]
        return f"{caught.value.message}\n{caught.value.fix}"


@pytest.fixture
def read(tmp_path):
    with (store := Store(tmp_path / "a: store")).writing():
        yield Reader(store)


# These two reach Debian's mirror, so they have a wider scope than `mock`, and run before it sets a proxy.
@pytest.fixture(scope="module", autouse=True)
def skopeo_is_installed():
    if not shutil.which("skopeo"):
        host_setup.install_packages(["skopeo"])


@pytest.fixture(scope="module")
def docker_registry(tmp_path_factory):
    """It is only unpacked, as installing it would start a service."""
    return images.unpacked(tmp_path_factory.mktemp("debian"), "docker-registry") / "usr/bin/docker-registry"


@pytest.fixture(autouse=True)
def mock(tmp_path, monkeypatch):
    """It is also the proxy for every other host, and lets nothing through."""
    images.without_logins(monkeypatch, tmp_path / "home")
    with images.MockRegistry() as registry:
        for name in ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"):
            monkeypatch.setenv(name, f"http://{registry.host}")
        registry.tags["latest"] = registry.blobs.image([BASE, TOP], config=SETTINGS)
        registry.name = f"{registry.host}/team/app"
        yield registry


def layout(folder, layers=(BASE, TOP), **changes):
    blobs = Blobs()
    return write(folder, blobs.layout(blobs.image(layers, **changes)))


def archive(folder, files, pack=bytes):
    return write(folder, {"image.tar": pack(tar_of(files))}) / "image.tar"


def skopeo(*args, cwd):
    return subprocess.run(["skopeo", *args], cwd=cwd, check=True, capture_output=True).stdout


def test_an_image_gives_its_layers_owners_and_settings(read, mock):
    steps, frozen = read(mock.name)
    assert len(steps) == 2
    assert read.files(mock.name) == ["bin/su", "srv/data"]
    attributes = root_layers.attributes_in(read.store.objects, steps)
    assert attributes[b"srv/data"][:3] == (0o100600, 33, 34)
    assert attributes[b"bin/su"].mode == 0o104755
    env = [["A", "second"], ["B", "x=y"]]
    assert frozen == {"digest": mock.tags["latest"]["digest"], "workdir": "/srv", "env": env}


@pytest.mark.slow
def test_the_same_content_gives_the_same_steps_however_it_comes(tmp_path, docker_registry):
    layout(tmp_path / "layout", config=SETTINGS)
    skopeo("copy", "oci:layout", "oci-archive:oci.tar", cwd=tmp_path)
    skopeo("copy", "oci:layout", "docker-archive:docker.tar:app:1", cwd=tmp_path)
    skopeo("copy", "--dest-compress-format=zstd", "docker-archive:docker.tar", "oci:zstd", cwd=tmp_path)
    write(tmp_path, {"docker.tgz": gzip.compress((tmp_path / "docker.tar").read_bytes())})
    sources = [tmp_path / name for name in ("layout", "oci.tar", "docker.tar", "zstd", "docker.tgz")]
    with images.debians_registry(docker_registry, tmp_path / "registry") as host:
        for kind in ("oci", "v2s2"):
            pushed = ["--dest-tls-verify=false", "--digestfile=digest", f"--format={kind}"]
            skopeo("copy", *pushed, "oci:layout", f"docker://{host}/app:{kind}", cwd=tmp_path)
            sources.append(f"{host}/app:{kind}")
        digest = (tmp_path / "digest").read_text()
        sources.append(f"{host.replace('127.0.0.1', 'localhost')}/app:ignored@{digest}")
        results = []
        for number, source in enumerate(sources):
            with (store := Store(tmp_path / f"store-{number}")).writing():
                results.append(Reader(store)(source))
        with store.writing():
            assert "has no such image" in Reader(store).error(f"{host}/app:absent")
    for steps, frozen in results:
        assert (steps, frozen["env"], frozen["workdir"]) == (results[0][0], results[0][1]["env"], "/srv")
    assert [frozen["digest"] for _, frozen in results[-2:]] == [digest, digest]


def test_freezing_again_does_not_pull_and_refreshing_does(read, mock):
    first = read(mock.name)
    mock.tags["latest"] = mock.blobs.image([BASE, OTHER])
    mock.requests.clear()
    assert read(f"{mock.name}:latest") == first
    assert mock.requests == []
    assert read.files(mock.name, refresh=True) == ["bin/su", "etc/old", "other"]
    assert read.files(mock.name) == ["bin/su", "etc/old", "other"]


def test_layers_that_the_store_has_are_neither_downloaded_nor_read_again(read, mock, tmp_path):
    below, _ = read(layout(tmp_path / "layout"))
    mock.tags["more"] = mock.blobs.image([BASE, TOP, OTHER, BASE])
    layers = [one["digest"] for one in json.loads(mock.blobs[mock.tags["more"]["digest"]])["layers"]]
    read.said.clear()
    assert read(f"{mock.name}:more")[0][:2] == below
    assert [f"/storage/{layer}" in mock.requests for layer in layers[1:]] == [False, True, True]
    assert [line.split()[2] for line in read.said if line.startswith("Storing")] == ["3", "4"]
    assert read.files(f"{mock.name}:more") == ["bin/su", "etc/old", "other", "srv/data"]


def test_a_changed_archive_or_folder_is_noticed(read, tmp_path):
    for layer, expected in ((OTHER, ["other"]), (BASE, ["bin/su", "etc/old"])):
        blobs = Blobs()
        assert read.files(archive(tmp_path, blobs.layout(blobs.image([layer])))) == expected
        assert read.files(layout(tmp_path / "layout", [layer])) == expected


def test_an_image_that_lies_about_a_layer_cannot_plant_files_in_another(read, tmp_path):
    liar = layout(tmp_path / "liar", [OTHER], rootfs=images.configuration([BASE])["rootfs"])
    assert "layer 1 of 1" in (error := read.error(liar)) and "doesn't match its digest" in error
    assert read.files(layout(tmp_path / "honest", [BASE])) == ["bin/su", "etc/old"]


@pytest.mark.parametrize(
    "kind", [f"{images.OCI}.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json"]
)
def test_this_hosts_platform_is_picked_from_an_index(read, mock, tmp_path, kind):
    wrong, right = mock.blobs.image([OTHER]), mock.tags["latest"]
    others = dict.fromkeys(("unknown/unknown", ELSEWHERE, f"windows/{ARCHITECTURE}"), wrong)
    mock.tags["many"] = mock.blobs.index(others | {f"{HERE}/v9": wrong, HERE: right}, kind)
    mock.tags["others"] = mock.blobs.index(others, kind)
    del mock.blobs[wrong["digest"]]  # as `docker save` leaves out the platforms that it never pulled
    assert read(f"{mock.name}:many")[1]["digest"] == right["digest"]
    assert read(archive(tmp_path, mock.blobs.layout(mock.tags["many"])))[1]["digest"] == right["digest"]
    expected = f"is for {ELSEWHERE}, windows/{ARCHITECTURE}, and this host is {HERE}"
    assert expected in read.error(archive(tmp_path, mock.blobs.layout(mock.tags["others"])))
    assert f"use an image for {HERE}" in read.error(f"{mock.name}:others")


def test_a_pull_asks_for_each_manifest_once(read, mock):
    inner = mock.blobs.image([OTHER])
    mock.tags["many"] = mock.blobs.index({HERE: inner})
    read(mock.name), read(f"{mock.name}:many")
    asked = [path.rpartition("/")[2] for path in mock.requests if "/manifests/" in path]
    assert asked == ["latest", "many", inner["digest"]]


def test_an_attestation_in_an_archive_is_not_a_second_image(read, tmp_path):
    blobs = Blobs()
    real, attestation = blobs.image([OTHER]), blobs.image([b"{}"], os="unknown", architecture="unknown")
    marks = [
        {"annotations": {"io.containerd.manifest.subject": real["digest"]}},
        {"annotations": {"vnd.docker.reference.digest": real["digest"]}},
        {"artifactType": "application/vnd.dev.sigstore.bundle.v0.3+json"},
    ]
    attached = [attestation | mark for mark in marks]
    for top in (real, blobs.index({"unknown/unknown": attestation, HERE: real})):
        assert read(archive(tmp_path, blobs.layout(*attached, top)))[1]["digest"] == real["digest"]
    assert "is for no platform" in read.error(archive(tmp_path, blobs.layout(*attached)))


@pytest.mark.parametrize("platform", [{"architecture": "s390x"}, {"os": "windows"}])
def test_another_platform_is_refused_before_its_layers_are_downloaded(read, mock, platform):
    mock.tags["foreign"] = mock.blobs.image([OTHER], **platform)
    assert f"and this host is {HERE}" in read.error(f"{mock.name}:foreign")
    assert len([path for path in mock.requests if path.startswith("/storage")]) == 1  # the configuration


def test_docker_save_may_link_a_layer_that_comes_twice_and_have_an_empty_index(read, tmp_path):
    listed = [{"Config": "c.json", "RepoTags": None, "Layers": ["a/layer.tar", "b/layer.tar", "c/layer.tar"]}]
    configuration = json.dumps(images.configuration([BASE, TOP, BASE])).encode()
    saved = tar(
        member("c/layer.tar", "link", "../a/layer.tar"),
        member("a/layer.tar", content=BASE),
        member("b/layer.tar", content=TOP),
        member("c.json", content=configuration),
        member("manifest.json", content=json.dumps(listed).encode()),
        member("index.json", content=b'{"schemaVersion": 2, "manifests": null}'),
    )
    path = write(tmp_path, {"saved": saved}) / "saved"
    assert read.files(path) == ["bin/su", "etc/old", "srv/data"]
    assert read(path)[1] == {"digest": images.digest(configuration), "workdir": None, "env": []}


def test_several_images_are_refused_by_name_and_two_tags_of_one_are_not(read, tmp_path):
    def tagged(layer, tag):
        return blobs.image([layer]) | {"annotations": {"org.opencontainers.image.ref.name": tag}}

    blobs = Blobs()
    assert read.files(archive(tmp_path, blobs.layout(tagged(OTHER, "a"), tagged(OTHER, "b")))) == ["other"]
    two = blobs.layout(tagged(OTHER, "a"), tagged(BASE, "b"))
    assert "holds 2 images: a, b" in read.error(archive(tmp_path, two))
    listed = [{"Config": f"{tag}.json", "RepoTags": [f"app:{tag}"], "Layers": []} for tag in "ab"]
    saved = archive(tmp_path, {"manifest.json": json.dumps(listed).encode()})
    assert "holds 2 images: app:a, app:b" in read.error(saved)


def test_what_is_not_a_whole_image_is_refused_with_the_reason(read, tmp_path):
    blobs = Blobs()
    whole = blobs.layout(top := blobs.image([BASE]))
    manifest = f"blobs/{top['digest'].replace(':', '/')}"
    outside = write(tmp_path, {"outside.json": json.dumps(images.configuration([BASE]))}) / "outside.json"
    cases = {
        "use `rootfs`": {"bin/sh": b""},
        "not a well-formed image": {"index.json": b"{"},
        "manifests.0.digest": {"index.json": b'{"manifests": [{"digest": "sha256:../../x"}]}'},
        "which its image needs": {name: data for name, data in whole.items() if data[:2] != b"\x1f\x8b"},
        "doesn't match its digest": whole | {manifest: whole[manifest] + b" "},
        "outside.json', which": {"manifest.json": json.dumps([{"Config": str(outside)}]).encode()},
        "leads outside it": {"../x": b""},
        "two different things": {"a": b"", "a/b": b""},
        "has no layers": blobs.layout(blobs.image([])),
        "its configuration lists 0": blobs.layout(blobs.image([BASE], rootfs={})),
        "has a NUL": blobs.layout(blobs.image([BASE], config={"Env": ["A=\0"]})),
        "schema 2": blobs.layout(blobs.add("x", {"schemaVersion": 1, "fsLayers": []})),
        "image.tar is not a whole tar": blobs.layout(blobs.image([b"no tar" * 100])),
    }
    for expected, files in cases.items():
        assert expected in read.error(archive(tmp_path, files))
    assert "not a whole tar" in read.error(archive(tmp_path, whole, lambda data: gzip.compress(data)[:300]))


@pytest.mark.parametrize(
    "path", ["app.tar", "images/app.tar.gz", "./app", "../app", "~/app", "/no/app", "app/"]
)
def test_a_missing_file_is_not_sent_to_a_registry(read, path):
    assert names.is_path(path)  # first, so that a fault here pulls nothing
    assert "there is no file or folder" in read.error(path)


def test_names_mean_what_they_mean_to_docker():
    pinned = f"@sha256:{'0' * 64}"
    meanings = {
        "python": "docker.io/library/python:latest",
        "team/a__b_1776_c-1:3.13-slim": "docker.io/team/a__b_1776_c-1:3.13-slim",
        "index.docker.io/python:3": "docker.io/library/python:3",
        f"r.invalid:5000/a/b/c:v1{pinned}": f"r.invalid:5000/a/b/c{pinned}",
        "localhost/app": "localhost/app:latest",
    }
    assert {written: str(names.parse(written)) for written in meanings} == meanings
    near = ["localhost", "localhost:5000", "127.0.0.1", "127.8.8.8:80", "[::1]:5000"]
    far = ["localhost.invalid", "127.0.0.1.invalid:5000", "192.0.2.1", "[2001:db8::1]"]
    assert [host for host in near + far if names.parse(f"{host}/app").on_loopback] == near


@pytest.mark.parametrize(
    "name", ["", "App", "a b", "--help", "docker://app", f"ada:{PASSWORD}@r.invalid/app"]
)
def test_a_malformed_name_is_refused_and_a_password_in_it_is_not_shown(name):
    with pytest.raises(InputError, match="nor the name of an image") as caught:
        names.parse(name)
    assert PASSWORD not in caught.value.message


def helper(user):
    answer = json.dumps({"Username": user, "Secret": PASSWORD})
    return f"#!/bin/sh\n[ \"$1 $(cat)\" = 'get HOST' ] && echo '{answer}'\n"


PLAIN = json.dumps({"auths": {"HOST": {"auth": AUTH}}})
STORED = json.dumps({"auths": {"HOST": {}}, "credsStore": "test"})
LOGINS = {
    "docker": {".docker/config.json": PLAIN},
    "podman": {"containers/auth.json": PLAIN},
    "DOCKER_CONFIG": {"given/config.json": PLAIN},
    "REGISTRY_AUTH_FILE": {"given": PLAIN},
    "helper": {
        ".docker/config.json": '{"credHelpers": {"HOST": "test"}}',
        "docker-credential-test": helper("ada"),
    },
    "store": {".docker/config.json": STORED, "docker-credential-test": helper("ada")},
    "refresh token": {".docker/config.json": STORED, "docker-credential-test": helper("<token>")},
}


def log_in(files, host, monkeypatch, home):
    write(home, {name: text.replace("HOST", host) for name, text in files.items()})
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")


@pytest.mark.parametrize("where", LOGINS)
def test_a_login_is_found_where_people_keep_it_and_reaches_nothing(read, mock, tmp_path, monkeypatch, where):
    mock.login, mock.refresh_token = f"ada:{PASSWORD}", PASSWORD
    log_in(LOGINS[where], mock.host, monkeypatch, tmp_path / "home")
    if where.isupper():
        monkeypatch.setenv(where, str(tmp_path / "home/given"))
    assert read.files(mock.name) == ["bin/su", "srv/data"]
    shown = read.error(f"{mock.name}:absent") + "".join(read.said)
    assert "has no such image" in shown
    kept = shown.encode() + b"".join(
        path.read_bytes() for path in read.store.root.rglob("*") if path.is_file()
    )
    assert [secret for secret in (PASSWORD, AUTH, mock.TOKEN) if secret.encode() in kept] == []


def test_a_helper_is_asked_for_docker_hub_by_dockers_name_for_it(tmp_path, monkeypatch):
    log_in(LOGINS["store"], "https://index.docker.io/v1/", monkeypatch, tmp_path / "home")
    assert json.loads(credentials.auth_file("docker.io")) == {"auths": {"docker.io": {"auth": AUTH}}}
    assert credentials.auth_file("r.invalid") is None


def test_a_missing_wrong_or_broken_login_says_what_to_do(read, mock, tmp_path, monkeypatch):
    mock.login, home = "ada:another", tmp_path / "home"
    assert f"docker login {mock.host}" in read.error(mock.name)
    log_in(LOGINS["docker"], mock.host, monkeypatch, home)
    assert "needs another login" in (error := read.error(mock.name)) and AUTH not in error
    log_in({".docker/config.json": PLAIN[:-1]}, mock.host, monkeypatch, home)
    assert "logins can't be read" in read.error(mock.name, HostError)
    log_in({".docker/config.json": STORED}, mock.host, monkeypatch, home)
    assert "docker-credential-test" in read.error(mock.name, HostError)


def test_plain_http_is_for_loopback_only_whatever_the_hosts_settings_say(read, mock, tmp_path):
    moved = f'[[registry]]\nprefix = "r.invalid"\nlocation = "{mock.host}"\ninsecure = true\n'
    write(tmp_path / "home", {".config/containers/registries.conf": moved})
    assert "plain http, which is for loopback only" in read.error("r.invalid/team/app", HostError)
    assert mock.requests == []


def test_a_failing_registry_is_the_hosts_fault_and_records_no_image(read, mock, monkeypatch):
    for mock.status, expected in ((503, "answered 503"), (429, "limits how often")):
        assert expected in read.error(mock.name, HostError)
    mock.status = None
    layer = json.loads(mock.blobs[mock.tags["latest"]["digest"]])["layers"][1]["digest"]
    whole, mock.blobs[layer] = mock.blobs[layer], mock.blobs[layer][:-1] + b"!"
    assert "don't match their digest" in read.error(mock.name, HostError)
    mock.blobs[layer] = whole
    assert read.files(mock.name) == ["bin/su", "srv/data"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "can't be reached" in read.error(f"127.0.0.1:{closed.getsockname()[1]}/app", HostError)
    monkeypatch.setenv("PATH", "")
    assert "runner doctor --fix" in read.error(f"{mock.name}:new", HostError)
