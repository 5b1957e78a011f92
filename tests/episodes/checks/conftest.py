import pytest

from tests.driver import Runner


@pytest.fixture(scope="session")
def toolchain_store(tmp_path_factory):
    return tmp_path_factory.mktemp("toolchain")


@pytest.fixture
def with_pytest(tmp_path, toolchain_store):
    """A runner whose benchmarks have pytest, tox and nox. The tests share a store, so that they are built once."""

    class WithPytest(Runner):
        def bench(self, settings="", *args, **more):
            packages = '[toolchain]\npip = ["pytest==8.4.1", "pytest-xdist==3.8.0", "tox==4.28.4", "nox==2025.5.1"]\n'
            return super().bench(f"{settings}\n{packages}", *args, **more)

    runner = WithPytest(tmp_path)
    runner.store = toolchain_store
    return runner
