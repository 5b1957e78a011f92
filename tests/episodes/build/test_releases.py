import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("release", ["latest", "^0.177.0", "0.177.3-alpha.1"])
def test_only_an_exact_stable_release_is_taken(runner, release):
    message = runner.error(
        "freeze", runner.bench(f'harnesses.h = {{ kind = "codex", release = "{release}" }}')
    )
    assert 'fix: write release = "0.' in message
