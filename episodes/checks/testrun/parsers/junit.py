"""JUnit XML. The totals in its attributes are ignored, because tools disagree on what they count."""

from xml.etree.ElementTree import Element, ParseError, fromstring

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, counted


def parse(text: str) -> Report | None:
    text = text.strip()
    # Entities can expand without bound. A NUL could make the parser guess an encoding that hides them.
    if not text.startswith("<") or "<!ENTITY" in text or "\0" in text:
        return None
    try:
        root = fromstring(text)
    except (ParseError, ValueError, LookupError):
        return None
    if root.tag not in ("testsuites", "testsuite"):
        return None
    return counted([_test(case) for case in root.iter("testcase")])


def _test(case: Element) -> Test:
    name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
    if not name:  # how pytest records the test during which it was told to stop
        return Test("(unnamed)", FAILED, "The test did not finish.")
    for tag, status in (("failure", FAILED), ("error", FAILED), ("skipped", SKIPPED)):
        if (found := case.find(tag)) is not None:
            return Test(name, status, "\n".join(filter(None, (found.get("message"), found.text))).strip())
    return Test(name, PASSED)
