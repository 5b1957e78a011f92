"""JUnit XML. The totals in its attributes are ignored, because tools disagree on what they count."""

import re
from xml.etree.ElementTree import Element, ParseError, fromstring

from episodes.checks.testrun.report import FAILED, PASSED, SKIPPED, Report, Test, counted, total

# Text in CDATA and comments is matched only to be passed over.
_SUITE_TAG = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
    r"""|<(?P<closes>/?)testsuites?(?=[\s/>])(?:[^<>"']|"[^<"]*"|'[^<']*')*+>""",
    re.S,
)
_OPENING = re.compile(r"<testsuites?[\s/>]")


def find(text: str) -> tuple[Report | None, str]:
    """Returns the results of all the documents in a text, and the text around them.

    If any document is cut short or malformed, there are no results.
    """
    reports, around, at = [], [], 0
    while opening := _OPENING.search(text, at):
        end = _end_of_document(text, opening.start())
        if not end or not (report := parse(text[opening.start() : end])):
            return None, text
        reports.append(report)
        around.append(text[at : opening.start()])
        at = end
    return total(reports), "\n".join([*around, text[at:]])


def _end_of_document(text: str, start: int) -> int | None:
    depth = 0
    for tag in _SUITE_TAG.finditer(text, start):
        if tag["closes"] is not None:
            depth += -1 if tag["closes"] else 0 if tag[0].endswith("/>") else 1
            if depth <= 0:
                return tag.end()
    return None


def parse(text: str) -> Report | None:
    """Reads one root element. With no prolog, it can't declare entities, which could expand without bound."""
    if not _OPENING.match(text) or "\0" in text:  # a NUL could make the parser guess another encoding
        return None
    try:
        return counted([_test(case) for case in fromstring(text).iter("testcase")])
    except (ParseError, ValueError, LookupError):
        return None


def _test(case: Element) -> Test:
    owner, title = case.get("classname", ""), case.get("name", "")
    name = ".".join(filter(None, (owner, title)))
    if not name:  # how pytest records the test during which it was told to stop
        return Test("(unnamed)", FAILED, "The test did not finish.")
    ids = (title, name) if owner == title else ()  # CTest gives the name as the class too
    for tag, status in (("failure", FAILED), ("error", FAILED), ("skipped", SKIPPED)):
        if (found := case.find(tag)) is not None:
            message = "\n".join(filter(None, (found.get("message"), found.text))).strip()
            return Test(name, status, message, ids)
    return Test(name, SKIPPED if case.get("status") in ("disabled", "notrun") else PASSED, "", ids)
