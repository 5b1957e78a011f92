import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episodes.store.ledger import chain
from episodes.store.ledger.verify import verify
from versions.errors import Damaged


def filled(folder, count=5):
    ledger = chain.Ledger(Path(folder) / "ledger.jsonl")
    head = ledger.append(*(("progress", {"episode": "e", "event": f"é{n}"}) for n in range(count)))
    return ledger, head


@settings(max_examples=200)
@given(st.data())
def test_any_changed_or_removed_byte_is_pinned_to_its_record(data):
    with tempfile.TemporaryDirectory() as folder:
        ledger, _ = filled(folder)
        text = bytearray(ledger.path.read_bytes())
        remove = data.draw(st.booleans())
        at = data.draw(st.integers(0, len(text) - 1 - remove))
        record = text[:at].count(b"\n") + 1
        text[at : at + 1] = b"" if remove else bytes([text[at] % 255 + 1])
        ledger.path.write_bytes(text)
        assert verify(Path(folder)).problems[0].startswith(f"record {record} ")


@given(st.integers(0, 900))
def test_a_ledger_cut_anywhere_verifies_and_takes_appends_but_not_its_old_head(length):
    with tempfile.TemporaryDirectory() as folder:
        ledger, head = filled(folder)
        kept = ledger.path.read_bytes()[:length]
        ledger.path.write_bytes(kept)
        assert not verify(Path(folder)).problems
        assert "record 5 is missing" in verify(Path(folder), head).problems[0]
        assert ledger.append(("progress", {})).seq == kept.count(b"\n") + 1
        assert not verify(Path(folder)).problems
        assert (
            b"".join(path.read_bytes() for path in Path(folder).glob("torn/*")) == kept.rpartition(b"\n")[2]
        )


def test_reordering_removal_and_rewriting_are_caught(tmp_path):
    ledger, head = filled(tmp_path)
    a, b, c, *rest = ledger.path.read_bytes().splitlines(keepends=True)
    for lines in ([a, c, b, *rest], [a, c, *rest]):
        ledger.path.write_bytes(b"".join(lines))
        assert "record 2 is missing or out of order" in verify(tmp_path).problems[0]
    ledger.path.write_bytes(a)
    ledger.append(*[("progress", {})] * 5)
    assert not verify(tmp_path).problems and "rewritten" in verify(tmp_path, head).problems[0]


def test_a_complete_bad_line_is_never_repaired(tmp_path):
    ledger, _ = filled(tmp_path)
    damaged = ledger.path.read_bytes() + b"{}\n"
    ledger.path.write_bytes(damaged)
    pytest.raises(Damaged, ledger.append, ("progress", {}))
    assert ledger.path.read_bytes() == damaged


def test_readers_refuse_a_kind_they_do_not_know(runner):
    runner.store.mkdir()
    chain.Ledger(runner.store / "ledger.jsonl").append(("hologram", {}))
    assert "upgrade" in runner.error("runs", code=3)


def test_verify_names_each_changed_or_missing_object(runner):
    runner.attempt("echo out; echo err >&2; mkdir d; echo kept >d/f", '[[checks]]\nrun = "echo checked"')
    for path in runner.store.glob("objects/*/*"):
        data, name = path.read_bytes(), path.parent.name + path.name
        path.unlink()
        assert not data or name in verify(runner.store).problems[0]
        path.write_bytes(data + b"!")
        assert name in verify(runner.store).problems[0]
        path.write_bytes(data)
    path.write_bytes(b"?")
    assert name in runner("verify", code=1).stdout
