"""Which decimal mark and unit a file's columns of numbers are written with."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rulec.rule.signature import Notation
from rulec.table.cells import Reading

_MARK_NAMES = {".": "points", ",": "commas"}
_MOST_SLIPS = 2  # More numbers like 1,234 than this are the column's habit.
_MOST_GROWTH = 30  # A slip of the mark multiplies by 1,000; this is about halfway there.


def gap_notation(codes: Sequence[object]) -> Notation:
    """Of the codes that a user names. A number stands for every spelling of it."""
    numbers, words = set(), set()
    for code in filter(None, (str(code).strip() for code in codes)):
        with suppress(ValueError):
            if math.isfinite(float(code)):
                numbers.add(float(code))
                continue
        words.add(code)
    return Notation(gap_numbers=tuple(sorted(numbers)), gap_words=tuple(sorted(words)))


def is_ambiguous(cell: Reading) -> bool:
    """Whether it is one number with a decimal point and another with a comma, as 1.234 is."""
    return abs(cell.with_point - cell.with_comma) > 0


def value_of(cell: Reading, mark: str) -> float:
    """A number that only one mark can read is read by that one."""
    own, other = cell[:2] if mark != "," else cell[1::-1]
    return other if math.isnan(own) else own


def is_grouped(cell: Reading, mark: str) -> bool:
    """Whether this mark makes an ambiguous number the larger one."""
    return is_ambiguous(cell) and abs(value_of(cell, mark)) == max(map(abs, cell[:2]))


def _majority(marks: Sequence[str]) -> str:
    lead = marks.count(".") - marks.count(",")
    return "." if lead > 0 else "," if lead < 0 else ""


def proves_mark(cell: Reading) -> bool:
    return math.isnan(cell.with_point) != math.isnan(cell.with_comma)


def _proved_mark(cells: list[Reading]) -> str:
    return _majority(["," if math.isnan(c.with_point) else "." for c in cells if proves_mark(c)])


def notations_of(
    samples: Mapping[str, list[Reading]],
    fitted: Mapping[str, Notation],
    usual_mark: str = "",
    stated_mark: str = "",
) -> tuple[dict[str, Notation], list[str]]:
    """Each column's notation, from some of its distinct cells; and notices.

    A fitted model's notation holds unless most columns prove it wrong. Otherwise a column's own
    cells decide, then the file's other columns, then the `usual_mark` for the file's separator.
    """
    numbers = {name: [c for c in cells if c.is_number] for name, cells in samples.items()}
    proved = {
        name: _proved_mark(cells) if 2 * len(cells) >= len(samples[name]) else ""
        for name, cells in numbers.items()
    }
    of_file = _majority(list(proved.values()))
    marks = {name: each.decimal_mark for name, each in fitted.items() if each.decimal_mark}
    agreements = [proved[name] == mark for name, mark in marks.items() if proved.get(name)]
    notices = []
    if of_file and 2 * sum(agreements) < len(agreements):
        marks = {}
        notices.append(f"Read with decimal {_MARK_NAMES[of_file]}, unlike the training table.")
    notations = {}
    for name, cells in numbers.items():
        mark = stated_mark or marks.get(name) or proved[name] or of_file or usual_mark or "."
        is_unproved = not stated_mark and not any(proved.values())
        is_doubted = is_unproved and (name not in marks or usual_mark not in ("", mark))
        is_disproved = not stated_mark and proved[name] not in ("", mark)
        if is_disproved or (is_doubted and any(is_grouped(cell, mark) for cell in cells)):
            mark = ""
        known = fitted.get(name, Notation())
        ceiling = known.ceiling if name in marks else _ceiling(cells, mark)
        notations[name] = Notation(mark, known.unit or _unit(cells), ceiling)
    return notations, notices


def _unit(cells: list[Reading]) -> str:
    """That of at least half the numbers."""
    units = Counter(cell.unit for cell in cells if cell.unit).most_common(1)
    return units[0][0] if units and 2 * units[0][1] >= len(cells) else ""


def _ceiling(cells: list[Reading], mark: str) -> float | None:
    clear = [abs(value_of(cell, mark)) for cell in cells if not is_grouped(cell, mark)]
    ceiling = _MOST_GROWTH * max(clear, default=0)
    is_habit = len(cells) - len(clear) > _MOST_SLIPS
    return None if is_habit or not 0 < ceiling < 1e6 else float(f"{ceiling:.1g}")
