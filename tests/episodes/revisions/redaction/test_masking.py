import json

from hypothesis import given
from hypothesis import strategies as st

from episodes.revisions.redaction.masking import Mask
from episodes.revisions.redaction.redact_object import ObjectRedactor
from versions.text import searchable, without_codes

CODES = st.sampled_from(["", "", "\x1b[01;31m\x1b[K", "\x1b[m", "\x1b(B", "\x0f", "\x1b]0;title\x07"])


@given(st.text('abZ9/"\\é😀', min_size=6, max_size=12), st.data(), st.integers(0, 2), st.integers(1, 40))
def test_what_a_page_would_show_is_starred_and_nothing_else(secret, data, escapings, chunk):
    text = "<< " + "".join(character + data.draw(CODES) for character in secret) + " >>"
    for _ in range(escapings):
        text = json.dumps(text, ensure_ascii=data.draw(st.booleans()))
    raw, mask = text.encode(), Mask(secret)
    chunks = [raw[at : at + chunk] for at in range(0, len(raw), chunk)]
    masked = b"".join(mask.stream(chunks))
    assert mask.finds_in(chunks) and len(masked) == len(raw)
    assert secret not in searchable(masked.decode())
    shown = masked.decode()
    for _ in range(escapings):
        shown = json.loads(shown)
    assert without_codes(shown).replace("*", "") == "<<  >>"


def test_a_coloured_secret_is_found_across_a_border_of_large_chunks():
    chunks = [b"\xff" * 200_000 + b"hun\x1b[", b"31mter2\r\nline"]
    assert b"".join(Mask("hunter2\nline").stream(chunks)) == b"\xff" * 200_000 + b"***\x1b[31m" + b"*" * 10


def test_traffic_loses_a_secret_in_a_key_or_in_pieces_and_keeps_its_dialect():
    body = 'data: {"delta": "anth"}\n\ndata: {"delta": "ropic"}\n'
    exchange = {"dialect": "anthropic", "body": body, "parts": [{"anthropic": "anth\x1b[mropic"}]}
    assert ObjectRedactor(None, Mask("anthropic")).traffic([exchange]) == [
        {"dialect": "anthropic", "body": "", "parts": [{"*********": "****\x1b[m*****"}]}
    ]
