import json

import pytest

from runner import cli


@pytest.fixture
def here(runner, capsys):
    """Runs a command that opens no jail in this process, which saves starting one. Returns its JSON."""

    def call(*args, code=0, store=None):
        capsys.readouterr()
        exit_code = cli.run([*map(str, args), "--store", str(store or runner.store), "--json"])
        out, call.stderr = capsys.readouterr()
        assert exit_code == code, (out, call.stderr)
        return json.loads(out)

    return call
