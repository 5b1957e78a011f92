from tests.driver import agents, check

TEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self): open('f').close()\n"


def test_damaged_bytecode_is_compiled_again(runner):
    task = check("python3 -m unittest discover -s /hidden")
    bench = runner.bench(agents(a="touch f"), task, {"tasks/t/hidden/test_f.py": TEST})
    assert runner.verdicts(bench) == {"a": "pass"}
    whole = {path: path.read_bytes() for path in (runner.store / "cache/bytecode").iterdir()}
    assert any(b".pyc" in data for data in whole.values())
    damaged = {path: data[:-1] + bytes([data[-1] ^ 1]) for path, data in whole.items()}
    for path, data in damaged.items():
        path.write_bytes(data)
    assert runner.verdicts(bench) == {"a": "pass"}
    assert all(path.read_bytes() != data for path, data in damaged.items())
