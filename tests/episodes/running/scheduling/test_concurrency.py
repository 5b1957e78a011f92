"""The default number of attempts at once."""

from episodes.running.scheduling.concurrency import AdaptiveConcurrency, ceiling

GIB = 1 << 30


def settled(throng, idle_share=lambda running: 0.9, memory=24 * GIB, each=0):
    for _ in range(100):
        running = throng.allowed
        throng.adjust(running, idle_share(running), memory - running * each)
    return throng.allowed


def test_it_grows_while_the_host_is_idle_and_as_far_as_memory_allows():
    assert settled(AdaptiveConcurrency(2, ceiling(2, 2), 4 * GIB)) == 16
    assert settled(AdaptiveConcurrency(2, 16, 4 * GIB), lambda running: 1 - running * 0.09) == 6
    assert settled(AdaptiveConcurrency(2, 16, 4 * GIB), lambda _: 0) == 2
    (large := AdaptiveConcurrency(2, 16, 4 * GIB)).ended(2 * GIB, was_starved=False)
    assert settled(large, each=2 * GIB) in (5, 6)


def test_it_gives_way_on_a_busy_host_and_for_good_after_a_starved_run():
    settled(throng := AdaptiveConcurrency(2, 16, GIB))
    assert settled(throng, lambda _: 0.1) == 2
    assert settled(throng) == 16
    throng.ended(None, was_starved=True)
    assert settled(throng) == 8


def test_room_that_is_not_used_is_not_added_to():
    throng = AdaptiveConcurrency(2, 16, GIB)
    for _ in range(20):
        throng.adjust(1, 1, 24 * GIB)
    assert throng.allowed == 2
