"""The lines among and below a table's rows that are not rows: comments, a header that a restarted
logger wrote again, and a footer. Each is emptied, so that the others keep their numbers."""

import re
from collections.abc import Iterable
from itertools import chain

from rulec.table.cells import is_number
from rulec.table.layout import Layout
from rulec.table.rows import WHITESPACE, Row, rows
from rulec.table.shape import Shape

_MOST_FOOTER_CHARACTERS = 100_000


def quoted_cell(separator: str) -> str:
    return f'"(?<![^{re.escape(separator)}\n ]")(?:[^"]++|"")*+"'


class Margins:
    def __init__(self, layout: Layout, head: list[str], most_torn_lines: int) -> None:
        """`head` are the lines above the rows."""
        self.layout, self.most_torn = layout, most_torn_lines
        has_words = not all(map(is_number, filter(None, layout.header or [])))
        self.header = head[layout.header_line - 1] if layout.header_line and has_words else None
        self.head = {self.header or "#", *(head[line - 1] for line in layout.skipped_lines)}

    def cleared(self, text: str, is_last: bool) -> tuple[str, list[int]]:
        """The text, and which of its lines were emptied, counting from 0."""
        if not (shape := self.layout.shape):
            return text, []
        repeats_head = bool(self.header) and f"\n{self.header}\n" in f"\n{text}\n"
        skipped = self._inserted(text, shape, repeats_head) if repeats_head or "#" in text else []
        text = _emptied(text, skipped)
        if "#" in text and shape.kinds[: self.layout.width][-1] == "number":
            others = "" if self.layout.separator == WHITESPACE else self.layout.separator
            text = re.sub(f'(?m)(?<=[0-9])[ \t]+#[^\n"{others}]*$', "", text)
        footer = self._footer(text, shape) if is_last else []
        return _emptied(text, footer), sorted(skipped + footer)

    def _inserted(self, text: str, shape: Shape, repeats_head: bool) -> list[int]:
        separator = self.layout.separator
        starts = ['[ \t]*"?#', *(f"{re.escape(line)}$" for line in self.head if repeats_head)]
        # A quoted cell is passed over whole, since a line inside it may begin with anything.
        pattern = re.compile(f"(?m)\n(?={'|'.join(starts)})()|{quoted_cell(separator)}")
        text, found, line, counted, position = f"\n{text}", [], 0, 1, 0
        while match := pattern.search(text, position):
            position = match.end()
            if match[1] is None:
                continue
            end = (text.find("\n", position) + 1 or len(text) + 1) - 1
            whole = text[position:end]
            row = next(rows(text, separator, position))
            if (repeats_head and whole in self.head) or shape.is_comment(row):
                line, counted = line + text.count("\n", counted, position), position
                found.append(line)
            else:
                for _ in range(row.last_line - 1):
                    end = (text.find("\n", end + 1) + 1 or len(text) + 1) - 1
            position = end
        return found

    def _footer(self, text: str, shape: Shape) -> list[int]:
        start = text.rfind("\n", 0, max(len(text) - _MOST_FOOTER_CHARACTERS, 0)) + 1
        start = 0 if '"' in text and text.count('"', 0, start) % 2 else start
        footer: list[Row] = []
        doubtful: list[Row] = []  # Rows, unless something sets them apart.
        n_torn, width = 0, self.layout.width + bool(self.layout.unwritten)
        for row in reversed(list(rows(text[start:], self.layout.separator))):
            is_whole = len(row.cells) >= self.layout.width and not row.overflows(width)
            if not row.width or not is_whole or shape.is_remark(row):
                n_torn += not is_whole and shape.begins_like_a_row(row)
                footer += [*doubtful, *[row] * bool(row.width)]
                doubtful = []
            elif shape.may_be_remark(row):
                doubtful.append(row)
            else:
                break
        footer += doubtful if doubtful and shape.are_statistics(doubtful) else []
        first = text.count("\n", 0, start) - 1
        lines = (range(first + row.first_line, first + row.last_line + 1) for row in footer)
        return [] if n_torn > self.most_torn else list(chain.from_iterable(lines))


def _emptied(text: str, numbers: list[int]) -> str:
    if not numbers:
        return text
    lines = text.split("\n")
    for number in numbers:
        lines[number] = ""
    return "\n".join(lines)


def line_ranges(lines: Iterable[int]) -> list[str]:
    """1, 3, 4 and 5 as "1" and "3-5"."""
    runs: list[list[int]] = []
    for line in lines:
        if runs and runs[-1][1] == line - 1:
            runs[-1][1] = line
        else:
            runs.append([line, line])
    return [str(first) if first == last else f"{first}-{last}" for first, last in runs]
