import pytest
from hypothesis import given
from hypothesis import strategies as st

from versions.errors import Damaged
from versions.files import stamps
from versions.files.capture import Stamp

NAMES = st.binary(min_size=1, max_size=8).filter(lambda name: not {0, ord("/")} & set(name))
TIMES = st.integers(-(10**18), 10**19)
STAMPS = st.recursive(
    st.builds(Stamp, st.integers(0, 0o7777), st.none() | TIMES, st.builds(dict)),
    lambda inner: st.builds(Stamp, st.none(), TIMES, st.dictionaries(NAMES, inner, max_size=4)),
)


@given(STAMPS)
def test_what_is_written_is_read(store, root):
    assert stamps.read(store.objects, stamps.write(store.objects, root)) == root


@given(st.lists(st.integers(1, 10**7), max_size=20))
def test_times_are_brought_before_a_limit_in_their_order(times):
    root = Stamp(inside={b"%d" % number: Stamp(None, time) for number, time in enumerate(times)})
    stamps.clamp_times(root, 5 * 10**6)
    moved = [stamp.time_ns for stamp in root.inside.values()]
    assert all(time < 5 * 10**6 for time in moved)
    assert [sorted(moved).index(time) for time in moved] == [sorted(times).index(time) for time in times]


@pytest.mark.parametrize(
    "data", [b"1 - 5 a\0", b"0 - - .\0002 - 5 a\0", b"0 - - .\0001 - 5 a/b\0", b"0 9 - .\0"]
)
def test_a_damaged_list_is_refused(store, data):
    with pytest.raises(Damaged):
        stamps.read(store.objects, store.objects.put(data))
