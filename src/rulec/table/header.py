"""Which of the lines above a table's rows is its header."""

import re
from collections.abc import Set

from rulec.table.cells import is_number
from rulec.table.rows import WHITESPACE, Row, names_in, rows
from rulec.table.schema import folded
from rulec.table.shape import Shape

MOST_STRAY_ROWS = 3
"""More lines than this that look like data are not skipped as a preamble or a footer."""
_MOST_UNIT_LIKENESS = 0.6  # To names, which score 1.
_SEARCHED_LINES = 200


def named_header(found: list[Row], names: Set[str], known_words: Set[str]) -> Row | None:
    """The first line with the most of a fitted rule's folded names. Numbers and categories could
    stand in a row by chance, so a line of only those must be the first of its width."""
    lines = [row for row in found if not row.is_marked][:_SEARCHED_LINES] if names else []
    best = max(lines, key=lambda row: names_in(row, names), default=None)
    if not best or 2 * names_in(best, names) < max(min(len(names) - 1, best.width), 1):
        return None
    words = names - known_words
    has_word = any(folded(cell) in words and not is_number(cell) for cell in best.cells)
    is_first = all(row.width != best.width for row in lines[: lines.index(best)])
    return best if has_word or is_first else None


def likeliest_header(
    lines: list[Row], above: list[Row], shape: Shape, separator: str, target: str | None
) -> Row | None:
    """`lines` have no comments among them. `above` are all that come before the first that fits."""
    plain = _plain_header(lines, shape, separator, target)
    commented = _commented_header(above, shape, separator)
    if not (plain and commented):
        return plain or commented
    own, other = map(shape.likeness_to_names, (plain, commented))
    return commented if own <= _MOST_UNIT_LIKENESS < other else plain


def _plain_header(lines: list[Row], shape: Shape, separator: str, target: str | None) -> Row | None:
    """Of the lines that come before the data begins in earnest."""
    best, top, n_data, follows_heading = None, 0.0, 0, False
    for index, row in enumerate(lines):
        likeness = shape.likeness_to_names(row) + (target in row.cells)
        if not shape.fits(row) or shape.is_title(row):
            follows_heading = False
            if likeness > top and _is_uneven_header(row, lines[index + 1 :], shape, separator):
                best, top = row, likeness
            continue
        votes = shape.votes(row)
        # Below a heading or a row, a line with any data or no words is a row with a slip.
        is_slip = (n_data or follows_heading) and (votes.numbers or votes.known or not votes.words)
        if is_slip or not shape.may_be_header(row):
            follows_heading = False
            if (n_data := n_data + (not is_slip or not votes.words)) > MOST_STRAY_ROWS:
                break
            continue
        # On a tie, names come after titles and settings, but before descriptions of themselves.
        is_tied = best and likeness == top and row.cells != best.cells
        is_description = (
            best and follows_heading and _phrases(row) > max(_phrases(best), row.width / 2)
        )
        if likeness > top or (is_tied and not is_description):
            best, top = row, likeness
        follows_heading = True
    return best


def _phrases(row: Row) -> int:
    return sum(" " in cell for cell in row.cells)


def _is_uneven_header(row: Row, below: list[Row], shape: Shape, separator: str) -> bool:
    """Names right above the rows, though there are a few more or fewer than the rows have cells."""
    if separator == WHITESPACE:  # A title has spaces too, so only R's missing heading is allowed.
        is_near = row.width == shape.width - 1 and shape.has_row_names
    else:
        is_near = shape.width / 2 < row.width <= shape.width + 2
    if not is_near or row.width < 2 or any(map(is_number, row.cells)):
        return False
    if not (first := next((each for each in below if not shape.is_subheading(each)), None)):
        return False
    has_rival = below[0] is not first and shape.likeness_to_names(below[0]) > _MOST_UNIT_LIKENESS
    is_row = (shape.fits(first) or first.width == row.width) and not shape.may_be_header(first)
    return is_row and not has_rival


def _commented_header(above: list[Row], shape: Shape, separator: str) -> Row | None:
    """NumPy writes its header as a comment, and not always with the table's separator."""
    forms = (
        row._replace(cells=cells)
        for row in reversed(above)
        if row.is_marked
        for cells in _unmarked(row, separator)
        if cells
    )
    headers = (
        r for r in forms if shape.fits(r) and shape.may_be_header(r) and not shape.is_title(r)
    )
    return max(headers, key=shape.likeness_to_names, default=None)


def _unmarked(row: Row, separator: str) -> list[list[str]]:
    first, *rest = row.cells
    first = re.sub(r"(?i)^[# ]*((fields|columns): *)?", "", first)
    if separator == WHITESPACE:
        return [[first, *rest] if first else rest]
    if not first or re.match("of ", first):  # "#" and "# of rooms" are names.
        return [row.cells]
    return [[first, *rest], next(rows(first, WHITESPACE)).cells * (row.width == 1)]
