import json

import pytest

from versions.files.objects import Objects
from versions.model.manifest import read_manifest


def bench(runner, run, program="#!/bin/sh\n"):
    harness = f'[harnesses.h]\nkind = "codex"\npath = "h"\nrun = {json.dumps(run)}\n'
    return runner.bench(harness + '[agents.a]\nharness = "h"\nmodel = "gpt-5"', files={"h/start": program})


@pytest.mark.parametrize("run", ["/harness/start --flag", ["bash", "-lc", "/harness/start"]])
def test_a_command_that_could_never_get_the_prompt_is_refused(runner, run):
    assert "drops the arguments" in runner.error("freeze", bench(runner, run))


@pytest.mark.parametrize(
    ("run", "program", "warns"),
    [
        ('/harness/start "$0" "$@"', "#!/bin/sh\n", False),
        ('/harness/start exec "$@"', "#!/bin/sh\n", True),
        ("/harness/start", '#!/bin/sh\ncat "$RUNNER_PROMPT_FILE"', True),
    ],
)
def test_a_command_that_may_work_is_frozen_as_it_is(runner, run, program, warns):
    done = runner("freeze", bench(runner, run, program), "--json")
    manifest = read_manifest(Objects(runner.store), json.loads(done.stdout)["version"])
    assert (manifest["harnesses"]["h"]["run"], "drops" in done.stderr) == (["/bin/sh", "-c", run], warns)
