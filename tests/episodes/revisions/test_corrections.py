WHO = ("--author", "tester", "--reason", "because")


def test_revisions_change_the_judgement_and_never_the_measurements(runner):
    run = runner.attempt("true")
    steps = [
        (["--void"], "pass", False),
        (["--reinstate"], "pass", True),
        (["--outcome", "fail"], "fail", True),
        (["--note"], "fail", True),
    ]
    for number, (action, outcome, scored) in enumerate(steps, 1):
        now = runner.json("correct", "latest", *WHO, *action)
        assert (now["revision"], now["outcome"], now["scored"], now["original_outcome"]) == (
            number,
            outcome,
            scored,
            "pass",
        )
        assert all(now[key] == run[key] for key in ("wall_ms", "checks", "workspace_hash", "ended"))
    assert "someone else" in runner.error("correct", "latest", *WHO, "--void", "--supersedes", 3)
    for wrong in (["--reinstate"], ["--outcome", "great"], [], ["--void", "--note"]):
        runner.error("correct", "latest", *WHO, *wrong)
    assert [record["supersedes"] for record in runner.records("revision")] == [0, 1, 2, 3]
