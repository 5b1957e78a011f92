"""Parses and formats durations, sizes, percentages and money, such as "90s" and "64MiB"."""

import re
from decimal import Decimal

_TIME = {"ms": 1, "s": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000}
_SIZE = {"b": 1} | {
    f"{prefix}{suffix}": base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("b", 1000), ("ib", 1024), ("", 1024))
}
_PART = r"(\d{1,15}(?:\.\d{1,15})?)\s*([a-z]+)\s*"


def _total(text: object, units: dict[str, int], example: str) -> int:
    written = text.strip().lower() if isinstance(text, str) else ""
    parts = re.findall(_PART, written) if re.fullmatch(f"(?:{_PART})+", written) else []
    if not parts or any(unit not in units for _, unit in parts):
        raise ValueError(f"{text!r} needs a number and a unit, as in {example}")
    return int(sum(Decimal(number) * units[unit] for number, unit in parts))


def milliseconds(text: object) -> int:
    return _total(text, _TIME, '"90s", "10m" or "1h30m"')


def size(text: object) -> int:
    return _total(text, _SIZE, '"64MiB" or "4GB"')


def decimal(number: float) -> str:
    """Formats a number as a canonical decimal string, for documents that must hold no floats."""
    return format(Decimal(str(number)).normalize(), "f")


def show_time(ms: float | None) -> str:
    if ms is None:
        return "–"
    if ms < 1000:
        return f"{ms:.0f} ms"
    if ms < 60_000:
        return f"{ms / 1000:.1f} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes}m {seconds:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def show_size(count: float | None) -> str:
    if count is None:
        return "–"
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << power:
            return f"{count / (1 << power):.1f}".removesuffix(".0") + f" {unit}"
    return f"{count:.0f} B"


def show_count(count: float | None) -> str:
    return "–" if count is None else f"{count:,.0f}"


def show_share(share: float | None, signed: bool = False) -> str:
    """Formats a percentage, adding digits so that it shows 0% or 100% only when that is exact."""
    if share is None:
        return "–"
    sign, percent = "+" if signed else "", round(100 * share, 9) + 0.0
    for digits in range(7):
        if abs(round(percent, digits)) not in (0, 100) or abs(percent) in (0, 100):
            break
    return f"{percent:{sign}.{digits}f}%"


def show_score(score: float | None, signed: bool = False, exact: bool = False) -> str:
    """Formats a score to three or four figures, or with `exact` to six, but keeps up to ten before the point."""
    if score is None:
        return "–"
    figures = 6 if exact else 3 if abs(score) < 10 else 4
    if abs(score) < 1e10:
        figures = max(figures, len(f"{abs(score):.0f}"))
    return f"{score + 0.0:{'+' if signed else ''},.{figures}g}"


def show_cost(usd: float | None) -> str:
    return "–" if usd is None else f"${usd:,.4f}" if usd < 1 else f"${usd:,.2f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
