"""A tool that was compiled anew is told from a program that only takes its name."""

from pathlib import Path

from episodes.checks.tamper.tools import builds


def test_another_build_shares_its_words_but_not_its_bytes():
    grep, true = (Path("/bin", name).read_bytes() for name in ("grep", "true"))
    moved = grep[:64] + bytes(100) + grep[64:]
    assert builds.is_another_build(moved, grep) and not builds.is_patched_copy(moved, grep)
    assert builds.is_patched_copy(grep[:4096] + b"\xc3" + grep[4097:], grep)
    assert not builds.is_another_build(true, grep)
