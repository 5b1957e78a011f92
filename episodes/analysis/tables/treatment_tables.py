"""Formats how often each arm used its skills and MCP servers."""

from collections.abc import Sequence

from episodes.analysis import treatments
from episodes.analysis.report_types import TreatmentUse
from episodes.analysis.tables.table import Table

_MAX_ROWS = 8  # for each arm


def use(arms: Sequence[TreatmentUse]) -> Table:
    rows = []
    for arm in arms:
        if len(arm["each"]) > 1:
            rows.append([arm["arm"], f"any of its {len(arm['each']):,}", f"{arm['used']}/{arm['runs']}"])
        shown = sorted(arm["each"], key=lambda each: (each["kind"], -each["runs"]))[:_MAX_ROWS]
        rows += [[arm["arm"], treatments.label(each), f"{each['used']}/{each['runs']}"] for each in shown]
    return Table("Skills and servers", ["arm", "was given", "runs that used it"], rows)
