from xml.etree import ElementTree

from tests.driver import PASSES, agents


def test_a_crossed_red_line_names_its_runs(runner):
    lines = '[[red_lines]]\nmetric = "time"\nat_most = "900ms"\n[[red_lines]]\nmetric = "fake_pass"\n'
    runs = runner.runs(
        runner.bench(lines + agents(slow="sleep 1; touch f", idle="true"), "must_change = true\n" + PASSES)
    )
    printed = runner("gate", "latest", "--junit", "j.xml", "--summary", "s.md", code=1).stdout
    assert [failure.text for failure in ElementTree.parse(runner.folder / "j.xml").iter("failure")] == [
        runs["slow"]["id"],
        runs["idle"]["id"],
    ]
    assert runs["slow"]["id"] in printed and "crossed" in (runner.folder / "s.md").read_text()
    runner("correct", runs["slow"]["id"], "--void", "--reason", "r")
    assert f"voided runs crossed it: {runs['slow']['id'][:8]}" in runner("gate", "latest", code=1).stdout
