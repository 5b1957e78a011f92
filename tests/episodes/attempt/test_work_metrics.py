import pytest

from episodes.analysis.stats import entropy
from episodes.attempt import file_access, work_metrics
from episodes.transcript.events import Event
from versions.files import tree


@pytest.mark.parametrize(
    ("name", "arguments", "read", "edited"),
    [
        ("Read", {"file_path": "/workspace/a.py"}, {"a.py"}, set()),
        ("edit", {"filePath": "./b/../a.py"}, set(), {"a.py"}),
        ("bash", {"command": "head -n 5 a 2>&1 | tee b >/dev/null; sed -i s/x/y/ c"}, {"a"}, {"b", "c"}),
        ("bash", {"command": "cat > a <<'END'\ncat b > c\nEND\necho '>' "}, set(), {"a"}),
        (
            "exec",
            'await tools.exec_command({cmd: "cat a"}); tools.apply_patch("*** Add File: n\\n+x")',
            {"a"},
            {"n"},
        ),
    ],
)
def test_reads_and_edits_are_found_in_every_harnesss_calls(name, arguments, read, edited):
    found = file_access.files_accessed(Event("tool", 0, name=name, arguments=arguments), "/workspace")
    assert (found.read, found.edited) == (read, edited)


def test_process_metrics_follow_their_formulas(store):
    events = []
    for turn, command in enumerate(["cat a", "echo 1 > a", "cat a", "echo 2 > a; echo 3 > gone"], 1):
        events += [
            Event("model", turn * 10, 1, tokens={"input": 90, "output": 10}),
            Event("tool", turn * 10 + 1, 1, arguments={"command": command}),
        ]
    events[1].status = "failed"
    workspace = tree.edit(
        store.objects, None, dict.fromkeys([b"a", b"README.md"], tree.file(store.objects, b""))
    ).hash
    expected = {
        "tokens_before_edit": 100,
        "tokens_after_edit": 300,
        "before_after_ratio": 1 / 3,
        "backtrack_rate": 0.25,
    }
    assert work_metrics.measure(store.objects, events, workspace, "/workspace") == pytest.approx(
        expected | {"productivity": 0.75, "rework": 1 / 3, "conventionality": 0.25}
    )
    assert entropy.total(entropy.parts(0.7, 0.3, 0.25, 0.5)) == pytest.approx(
        10 * (0.35 * 0.5 + 0.25 * 0.5 + 0.2 * 0.75 + 0.2 * 0.5)
    )
    assert (
        entropy.total(entropy.parts(0.1, 0.9, 0, 0)),
        entropy.total(entropy.parts(1, 0, 1, 1)),
    ) == pytest.approx((10, 0))
