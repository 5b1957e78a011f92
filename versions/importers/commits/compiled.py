"""How Go, CMake and Maven projects are built and tested."""

from versions.importers.commits.environment import DEPS, MAKE_DEPS, Environment, debian

# `setup` fills the build cache, or each check would compile the standard library.
GO = Environment(
    "go test -vet=off ./...",
    None,
    keys={
        "toolchain": debian("golang-go", "gcc", "libc6-dev"),
        "env": {"GOMODCACHE": f"{DEPS}/go", "GOCACHE": f"{DEPS}/go-build", "GOFLAGS": "-modcacherw"},
        "setup": f"{MAKE_DEPS} && go mod download && {{ go test -vet=off -run NONE ./... || true; }}",
    },
)
# make goes on after an error, or one test that doesn't compile at the start would make all of them fail.
CMAKE = Environment(
    "cmake -S . -B /tmp/build && { cmake --build /tmp/build -j 2 -- -k; ctest --test-dir /tmp/build --output-on-failure; }",
    None,
    keys={"toolchain": debian("cmake", "make", "g++", "pkg-config", suite="bookworm")},
)
_MAVEN = "mvn --batch-mode --fail-at-end -Dmaven.test.failure.ignore"
# Only running the tests fetches all the plugins that they need.
MAVEN = Environment(
    f"{_MAVEN} --offline test",
    None,
    keys={
        "toolchain": debian("maven", "default-jdk-headless"),
        "env": {"MAVEN_OPTS": f"-Dmaven.repo.local={DEPS}/maven"},
        "setup": f"{MAKE_DEPS} && {_MAVEN} --quiet test && {_MAVEN} --quiet clean",
    },
)
