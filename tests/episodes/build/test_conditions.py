from tests.driver import PASSES, agents

TREATMENT = """#!/usr/bin/env bash
case $1 in
validate) command -v helper ;;
setup) cp "$4/notes" "$2/NOTES-$3"; date +%N >"$2/made" ;;
esac
"""
CONDITIONS = '[conditions.zzcontrol]\n[conditions.zztreated]\nscript = "zztreated.sh"\ntools = "zztreated"\nblind_words = ["NOTES"]\n'
FILES = {
    "zztreated.sh": TREATMENT,
    "zztreated/helper": "#!/bin/sh\necho helped",
    "fixtures/zztreated/t/notes": "noted\n",
}


def test_a_condition_is_applied_at_freeze_and_stays_blind(runner):
    look = "helper; cat NOTES-t; (env; cat /proc/self/mountinfo /proc/1/cmdline; ls -R /run) | grep -a 'z[z]'"
    bench = runner.bench(CONDITIONS + agents(a=look), "must_change = true\n" + PASSES, FILES)
    assert runner.json("freeze", bench)["version"] == runner.json("freeze", bench)["version"]
    runs = {run["condition"]: run for run in runner.json("episode", bench, "--attempts", 1)["runs"]}
    assert (runs["zzcontrol"]["answer"], runs["zztreated"]["answer"]) == ("", "helped\nnoted\n")
    assert (
        runs["zztreated"]["flags"] == ["fake_pass"]
        and runs["zztreated"]["prompt_hash"] == runs["zzcontrol"]["prompt_hash"]
    )
    assert "blind_words" in runner.error(
        "freeze", runner.bench(CONDITIONS, files=FILES | {"tasks/t/prompt.md": "Read the notes."})
    )
    assert "no tool" in runner.error(
        "freeze", runner.bench(CONDITIONS, files=FILES | {"zztreated.sh": "echo no tool; exit 1"})
    )
