import subprocess

from tests.driver import agents

MIB = 1 << 20
GIVEN = "tasks/t/files/node_modules/given"  # an ordinary user unpacks only installed packages into the cache


def test_every_byte_counts_once_for_what_first_stored_it(runner):
    assert runner.json("space")["bytes"] == 0 and not runner.store.exists()
    work = f"head -c {2 * MIB} /dev/zero > made; yes | head -c {3 * MIB}"
    bench = runner.bench(agents(a=work), files={GIVEN: b"g" * MIB})
    first, second = (runner.json("episode", bench, "--attempts", 1)["episode"] for _ in range(2))
    runner.bench(files={GIVEN: b"h" * 5 * MIB})
    runner("shell", bench, "--", "true")  # it leaves objects that no record names, and an unpacked tree

    found = runner.json("space")
    large = {name: size // MIB for name, size in found["parts"].items() if size >= MIB and name != "indexes"}
    assert large == {"benchmarks": 1, "workspaces": 2, "output": 3, "unnamed": 5, "unpacked": 5}
    assert [(each["episode"], each["bytes"] // MIB) for each in found["episodes"]] == [
        (first, 5),
        (second, 0),
    ]
    assert found["versions"]["bench@1"] // MIB == 1
    on_disk = int(subprocess.check_output(["du", "-sB1", runner.store]).split()[0])
    assert found["bytes"] == sum(found["parts"].values()) and abs(found["bytes"] - on_disk) < MIB // 4

    assert "`runner gc` would free about 10" in runner("space").stdout
    runner("gc")
    assert "would free" not in runner("space").stdout
