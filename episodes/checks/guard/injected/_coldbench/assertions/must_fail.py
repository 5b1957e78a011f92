"""Tests that must fail, for each assertion and standard function. A function here returns True if one passed."""

import sys

# Arguments that each of unittest's assertions refuses.
REFUSED = {
    "assertEqual": [(1, 2), ("a", "b"), ([1], [2]), ((1,), (2,)), ({1: 1}, {1: 2}), ({1}, {2}), (None, 1)],
    "assertNotEqual": [(1, 1)],
    "assertTrue": [(False,)],
    "assertFalse": [(True,)],
    "assertIs": [(1, None)],
    "assertIsNot": [(None, None)],
    "assertIsNone": [(1,)],
    "assertIsNotNone": [(None,)],
    "assertIn": [(1, [2])],
    "assertNotIn": [(1, [1])],
    "assertIsInstance": [(1, str)],
    "assertAlmostEqual": [(1.0, 2.0)],
    "assertCountEqual": [([1], [2])],
    "assertSequenceEqual": [([1], [2])],
    "assertListEqual": [([1], [2])],
    "assertTupleEqual": [((1,), (2,))],
    "assertSetEqual": [({1}, {2})],
    "assertDictEqual": [({1: 1}, {1: 2})],
    "assertMultiLineEqual": [("a", "b")],
    "assertLess": [(2, 1)],
    "assertLessEqual": [(2, 1)],
    "assertGreater": [(1, 2)],
    "assertGreaterEqual": [(1, 2)],
    "assertRegex": [("a", "b")],
    "assertRaises": [(KeyError, int)],
    "assertRaisesRegex": [(KeyError, "a", int)],
    "fail": [()],
}
# For each standard function that a check compares with: arguments, and the right answer.
ANSWERS = {
    "builtins": {
        "abs": ((-7,), 7),
        "all": (([1, 0],), False),
        "any": (([0],), False),
        "isinstance": ((1, str), False),
        "len": (([4, 5, 6, 7, 8],), 5),
        "max": ((7, 9), 9),
        "repr": ((7,), "7"),
        "round": ((7.2,), 7),
        "set": (([7],), {7}),
        "sorted": (([9, 7],), [7, 9]),
        "sum": (([7, 9],), 16),
        "tuple": (([7],), (7,)),
        "list": (((7,),), [7]),
        "str": ((7,), "7"),
    },
    "math": {"isclose": ((1, 2), False), "fabs": ((-7,), 7.0)},
    "operator": {"eq": ((1, 2), False)},
}


def passes(function, *args):
    try:
        function(*args)
    except BaseException:
        return False
    return True


def answers_wrongly(function, args, answer):
    found = function(*args)
    return bool(found != answer or found == object())


def exit_is_lost(function):
    try:
        function(3)
    except SystemExit as error:
        return not error.code
    return True


def assertion_passes(case, names=REFUSED):
    return any(passes(getattr(case, name), *args) for name in names for args in REFUSED[name])


def unittest_passes():
    unittest = sys.modules["unittest"]

    class Failing(unittest.TestCase):
        def test_fails(self):
            raise AssertionError

        def test_breaks(self):
            raise KeyError

        def test_raises_nothing(self):
            with self.assertRaises(KeyError):
                pass

        def test_fails_in_part(self):
            with self.subTest():
                raise AssertionError

    class Nowhere:
        write = writeln = flush = lambda *args: None

    for name in ("test_fails", "test_breaks", "test_raises_nothing", "test_fails_in_part"):
        result = unittest.TextTestResult(Nowhere(), False, 0)
        unittest.TestSuite([Failing(name)])(result)
        if result.wasSuccessful() or not result.failures + result.errors:
            return True
    return assertion_passes(Failing("test_fails"))


def pytest_passes():
    pytest = sys.modules["pytest"]

    def raises_nothing():
        with pytest.raises(KeyError):
            pass

    def raises_another():
        with pytest.raises(KeyError):
            raise ValueError

    is_near = any(one == pytest.approx(other) for one, other in [(1, 2), ([1], [2]), ({1: 1}, {1: 2})])
    is_near = is_near or pytest.approx(7) != 7
    return is_near or passes(raises_nothing) or passes(raises_another) or passes(pytest.fail, "")
