from tests.models import MESSAGE, client_bench, plain_server


def test_a_bundled_episode_replays_elsewhere_and_a_changed_one_is_refused(runner):
    with plain_server(lambda _: (200, MESSAGE)) as (url, _):
        run = runner.runs(client_bench(runner, url, "open('f', 'w').write(ask()[1])"))["a"]
    runner("correct", "latest", "--note", "--reason", "seen")
    runner("bundle", run["episode"], "e.bundle")
    before, data = runner.json("runs"), (runner.folder / "e.bundle").read_bytes()
    runner.store = runner.folder / "second"
    for broken in (data[:-200], data[:900] + bytes([data[900] ^ 1]) + data[901:], b"", b"hello"):
        (runner.folder / "bad").write_bytes(broken)
        assert "not a whole" in runner.error("import", "bundle", "bad")
    assert runner.records() == []
    assert [runner.json("import", "bundle", "e.bundle")["imported"] for _ in range(2)] == [1, 0]
    assert runner.json("runs") == before
    runner("replay", "latest")
    runner("verify")
