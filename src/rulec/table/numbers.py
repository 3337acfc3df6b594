"""Numbers as people write them."""

import math
import re
from contextlib import suppress

import numpy as np

from rulec.arrays import Array, Floats
from rulec.errors import RulecError
from rulec.table.table import Table, Text

MISSING = frozenset({"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat"})
# These could be categories, so they mean "missing" among numbers only.
_MISSING_NUMBER = MISSING | {"none", "-", "--", ".", "n.a.", "\u2013", "\u2014", "missing"}
_AFFIX = r"[$\u20ac\u00a3\u00a5%]"
_PLAIN_FORMS = {0x2212: "-"} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
_GAP = "[ '\u2019\u00a0\u202f]"
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"


def _notation(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?:{group}|{_GAP})[0-9]{{3}})+)"
    return re.compile(rf"[-+]?(?={point}?[0-9]){whole}(?:{point}[0-9]*)?{_EXPONENT}")


_WITH_POINT, _WITH_COMMA = _notation(r"\.", ","), _notation(",", r"\.")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def readings(cell: str) -> tuple[float | None, float | None]:
    """The cell's value with a decimal point, and with a decimal comma."""
    if cell.lower() in _MISSING_NUMBER or re.fullmatch(r"#[A-Z/0]+[!?]", cell):
        return math.nan, math.nan
    if cell.lower().lstrip("+-") in ("inf", "infinity"):
        with suppress(ValueError):
            return float(cell), float(cell)
    bare = re.sub(rf"\s*{_AFFIX}\s*", "", cell.translate(_PLAIN_FORMS), count=1)
    bare = re.sub(r"^\((.*)\)$", r"-\1", bare)
    digits = re.sub(_GAP, "", bare)
    point = float(digits.replace(",", "")) if _WITH_POINT.fullmatch(bare) else None
    if not _WITH_COMMA.fullmatch(bare):
        return point, None
    return point, float(digits.replace(".", "").replace(",", "."))


def is_number(cell: str) -> bool:
    return any(value is not None and not math.isnan(value) for value in readings(cell))


def as_numbers(table: Table, column: int) -> Floats:
    return numbers_of(table, column).astype(np.float64, copy=False)


def numbers_of(table: Table, column: int) -> Array:
    """The column as numbers of any type, or an error that names the first unclear cell."""
    cells = table.columns[column]
    if not isinstance(cells, Text):
        return cells

    def refuse(level: int, problem: str) -> RulecError:
        row = int(np.argmax(cells.codes == level))
        return RulecError(f"{table.cell(row, column)}: {cells.levels[level]!r} {problem}")

    both = [readings(level) for level in cells.levels]
    needs_point = any(comma is None for _, comma in both)
    needs_comma = any(point is None for point, _ in both)
    is_percent = {"%" in level for level in cells.levels if is_number(level)}
    largest_clear = max((abs(a or b or 0) for a, b in both if None in (a, b) or a == b), default=0)
    values = []
    for level, (point, comma) in enumerate(both):
        if point is None and comma is None:
            raise refuse(level, "is not a number; mend it, or use --categorical or --ignore")
        if len(is_percent) > 1 and "%" in cells.levels[level]:
            raise refuse(level, "is a percentage, unlike other cells in its column")
        is_clear = point is None or comma is None or point == comma or math.isnan(point)
        if is_clear:
            values.append(comma if point is None else point)
        elif needs_point != needs_comma:
            # One odd 1,234 among numbers like 1.5 may be a slip, unless the column is that large.
            is_grouped = ("," if needs_point else ".") in cells.levels[level]
            if is_grouped and max(abs(point or 0), abs(comma or 0)) > 30 * largest_clear:
                raise refuse(level, "may have a decimal or a thousands separator; rewrite it")
            values.append(point if needs_point else comma)
        elif "." in cells.levels[level] and not table.decimal_comma:
            values.append(point)
        elif "," in cells.levels[level] and table.decimal_comma:
            values.append(comma)
        else:
            raise refuse(level, "may have a decimal or a thousands separator; rewrite it")
    numbers: Floats = np.array(values, np.float64)[cells.codes]
    return numbers
