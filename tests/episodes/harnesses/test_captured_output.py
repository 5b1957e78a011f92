import json

import pytest

from episodes import harnesses
from tests.driver import SHARED_DATA


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the captured streams are not beside the checkout")
@pytest.mark.parametrize("kind", ["claude-code", "codex", "opencode", "gemini-cli"])
def test_captured_output_gives_the_answer_or_the_error(kind):
    captures = list(SHARED_DATA.glob(f"agent-streams/{kind}-*/*.jsonl"))
    assert captures
    for capture in captures:
        expected = json.loads(capture.with_suffix(".expected.json").read_text())
        seen = [
            o
            for line in capture.read_text().splitlines()
            for o in harnesses.PUBLISHED.get(kind).observe(json.loads(line))
        ]
        if capture.stem.startswith("error-") and not expected["killed"]:
            assert any(o.kind == "notice" and o.text for o in seen), capture.name
        elif capture.stem in ("task", "subagent", "parallel") and kind != "gemini-cli":
            assert [o.text for o in seen if o.kind == "answer"][-1] == expected["final_answer"], capture.name
