from episodes.transcript import activity
from episodes.transcript.events import Event


def test_every_millisecond_is_given_to_one_cause():
    events = [
        Event("model", 100, 50),
        Event("tool", 150, 500),
        Event("model", 200, 100),
        Event("error", 700, 10, name="provider"),
        Event("model", 900, 50),
    ]
    assert activity.split(events, 1000) == {
        "startup_ms": 100,
        "model_ms": 200,
        "retry_ms": 200,
        "tools_ms": 400,
        "other_ms": 100,
    }
