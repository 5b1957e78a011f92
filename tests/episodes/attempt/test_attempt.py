def test_checks_see_hidden_files_and_the_answer_but_no_leftovers(runner):
    task = """
        [[checks]]
        run = "grep -q 42 $RUNNER_ANSWER_FILE && cmp /hidden/want got && touch left && ! touch /hidden/x"
        [[checks]]
        run = "test ! -e left"
    """
    run = runner.attempt(
        "cp $RUNNER_PROMPT_FILE got; echo 42", task, files={"tasks/t/hidden/want": "Do it.\n"}
    )
    assert run["outcome"] == "pass"


def test_output_keeps_its_times_and_cannot_act_on_a_terminal(runner):
    run = runner.attempt(r"printf 'a\377\033]0;title\007\n'; sleep 0.2; echo late >&2")
    first, second = runner.json("show", "latest")["output"]
    assert second["at_ms"] - first["at_ms"] >= 100 and (second["stream"], second["text"]) == (
        "stderr",
        "late\n",
    )
    shown = runner("show", run["id"]).stdout
    assert r"a\xff\x1b]0;title\x07" in shown and "\x1b" not in shown
