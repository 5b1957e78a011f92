import json

from hypothesis import given
from hypothesis import strategies as st

from episodes.revisions.redaction.masking import Mask
from episodes.revisions.redaction.redact_object import ObjectRedactor
from versions.text import searchable, without_codes

CODES = st.sampled_from(["", "", "\x1b[01;31m\x1b[K", "\x1b[m", "\x1b(B", "\x0f", "\x1b]0;title\x07"])
STREAMS = [
    'data: {"id":"a","delta":{"content":"%s"}}\n\n',
    '{"type": "message", "content": "%s", "delta": true}\n',
    "Chunk(id='a', content='%s')\n",
    "%s\n",
]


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


@given(st.sampled_from(STREAMS), st.integers(1, 9), st.integers(0, 1))
def test_a_key_that_was_streamed_in_pieces_is_starred(event, size, escapings):
    secret = "sk-ant-" + "Zq7Xw" * 4
    said = f"the key is {secret} for you"
    text = "".join(event % said[at : at + size] for at in range(0, len(said), size))
    raw = (json.dumps(text) if escapings else text).encode()
    masked = Mask(secret).data(raw)
    assert Mask(secret).finds_in([raw]) and len(masked) == len(raw)
    assert masked.count(b"*") == len(secret) and not set(masked) & set(b"Zq7Xw")


def test_each_long_line_of_a_key_is_starred_wherever_it_stands():
    lines = ["Qz" * 32, "Xy" * 32]
    masked = Mask("\n".join(["-----BEGIN KEY-----", *lines])).text(f"1  {lines[0]}\n2  {lines[1]}")
    assert masked == f"1  {'*' * 64}\n2  {'*' * 64}"
