import os
import re

import pytest
from hypothesis import settings

from episodes.store import Store
from tests.driver import Runner
from tests.machines import debian_store, on_debian  # noqa: F401
from tests.ordinary import ordinary, ordinary_with_range  # noqa: F401
from tests.tiers import pytest_configure, pytest_itemcollected  # noqa: F401

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")

for name in list(os.environ):
    if re.match(r"(ANTHROPIC|OPENAI|GEMINI|GOOGLE|CLAUDE|CODEX|RUNNER)_", name):
        del os.environ[name]


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with (store := Store(tmp_path_factory.mktemp("store"))).writing():
        yield store
