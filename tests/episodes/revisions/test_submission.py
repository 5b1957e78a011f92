from tests.driver import write


def test_work_by_hand_gets_the_same_checks_and_a_label(runner):
    runner(
        "freeze",
        runner.bench(task='[[checks]]\nrun = "cmp f /hidden/f"', files={"tasks/t/hidden/f": "right"}),
    )
    for text, outcome in (("right", "pass"), ("wrong", "fail")):
        run = runner.json(
            "submit", "bench@1", "--task", "t", "--agent", "me", write(runner.folder / "work", {"f": text})
        )
        assert (run["outcome"], run["flags"], run["wall_ms"]) == (outcome, ["by_hand"], None)
    assert "me (by hand)" in runner("runs").stdout
    runner("verify")
