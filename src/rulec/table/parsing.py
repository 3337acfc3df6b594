"""A file's cells as a table's columns. The first batch settles how, for all that follow."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from rulec.errors import RulecError
from rulec.limits import MAX_CATEGORIES
from rulec.rule.signature import Notation
from rulec.table.cells import Reading, are_plain, reading
from rulec.table.layout import Hints, Layout
from rulec.table.notation import notations_of, proves_mark
from rulec.table.numbers import level_values
from rulec.table.schema import positions
from rulec.table.table import Cells, Table, Text, check_names, positional_names

_SAMPLE_CELLS, _PLAIN_SAMPLE_CELLS = 60, 12
_MARKED = r"[.,]([0-9]{1,2}|[0-9]{4,})([^0-9]|$)|^-?(0|[0-9]{4,})[.,]"  # Not as thousands are.
_USUAL_MARKS = {";": ",", ",": "."}  # By the separator.


class ColumnParser:
    """Only amounts become numbers here: columns too varied to be classes or categories. The rest
    keep their spelling."""

    def __init__(
        self,
        first: pl.DataFrame,
        layout: Layout,
        source: str,
        hints: Hints,
        as_text: Collection[str],
    ) -> None:
        series = first.get_columns()
        if not (columns := _named_columns(series, layout, hints)):
            raise RulecError(f"{source} holds no table")
        self.columns = columns
        names, has_header = list(self.columns.values()), layout.header is not None
        check_names(names, source)
        fitted, categorical = _fitted(names, has_header, hints)
        self.nominal = layout.nominal
        samples, varied = {}, set()
        for index, name in self.columns.items():
            if index not in layout.nominal and name not in categorical:
                samples[name], is_varied = _sample(series[index])
                varied |= {name} if is_varied and name not in as_text else set()
        notations, notices = _notations(names, samples, fitted, layout, hints)
        if layout.unwritten:
            notices.append(f"Left out (the rows have no cell for it): {layout.unwritten}.")
        blank = Table(
            names, [], source, has_header=has_header, notations=notations, notices=notices
        )
        self.blank = replace(blank, target=layout.target, left_out=layout.left_out)
        self.amounts = {name for name in varied if _are_numbers(samples[name], notations[name])}

    @property
    def plain_columns(self) -> set[int]:
        """Those that the CSV reader may parse as numbers itself."""
        notations = self.blank.notations
        return {
            index
            for index, name in self.columns.items()
            if name in self.amounts
            and notations[name].decimal_mark == "."
            and not notations[name].unit
        }

    def table(self, frame: pl.DataFrame) -> Table:
        series = frame.get_columns()
        columns = [
            self._cells(series[i], name, i in self.nominal) for i, name in self.columns.items()
        ]
        return replace(self.blank, columns=columns)

    def _cells(self, cells: pl.Series, name: str, is_nominal: bool) -> Cells:
        if cells.dtype == pl.Float64:
            return cells.to_numpy(writable=True)
        if name not in self.amounts:
            return _text(cells, is_nominal)
        notation = self.blank.notations[name]
        numbers = _plain_numbers(cells, notation)
        values, odd = numbers.to_numpy(writable=True), numbers.is_null()
        if odd.any():
            # With the first cell, which may be a percentage that the odd ones are not.
            odd[0] = True
            others = _text(cells.filter(odd))
            levels, problems = level_values(others, notation)
            if problems:
                return _text(cells)
            values[odd.to_numpy()] = levels[others.codes]
        return values


def _named_columns(series: list[pl.Series], layout: Layout, hints: Hints) -> dict[int, str]:
    """By position, without the padding. A column that a rule knows by its name is none."""
    signature, names = hints.signature, {}
    known = {f.name for f in signature.columns} if signature and signature.has_names else set()
    for index, heading in enumerate(layout.header or positional_names(layout.width)):
        name = heading or f"x{index + 1}"
        if name in known or not _is_padding(heading, index, series[index]):
            names[index] = name
    return names


def _notations(
    names: list[str],
    samples: dict[str, list[Reading]],
    fitted: dict[str, Notation],
    layout: Layout,
    hints: Hints,
) -> tuple[dict[str, Notation], list[str]]:
    usual, stated = (
        _USUAL_MARKS.get(layout.separator, ""),
        hints.decimal_mark or layout.decimal_mark,
    )
    found, notices = notations_of(samples, fitted, usual, stated)
    notations = {}
    for name in names:
        notation = found.get(name, Notation()).with_gaps(fitted.get(name, Notation()))
        notation = notation.with_gaps(hints.gaps)
        notations[name] = replace(notation, ceiling=None) if hints.decimal_mark else notation
    return notations, notices


def _fitted(
    names: list[str], has_header: bool, hints: Hints
) -> tuple[dict[str, Notation], set[str]]:
    """A fitted rule's notations, and which columns it takes as text, by the file's names."""
    if not (signature := hints.signature):
        return {}, set()
    found = {key: names[i] for key, i in (positions(names, has_header, signature) or {}).items()}
    columns = [(f.name, f.notation, bool(f.categories)) for f in signature.columns]
    columns.append((signature.target, signature.target_notation, bool(signature.classes)))
    return (
        {found[name]: notation for name, notation, _ in columns if name in found},
        {found[name] for name, _, is_text in columns if is_text and name in found},
    )


def _is_padding(heading: str, index: int, cells: pl.Series) -> bool:
    """An empty column without a heading, or a frame's saved index."""
    if not re.fullmatch(r"|Unnamed: \d+", heading):
        return False
    return bool((cells == "").all()) or (index == 0 and cells.n_unique() == len(cells))


def _sample(cells: pl.Series) -> tuple[list[Reading], bool]:
    """Distinct cells that show how the column is written, and whether it has many."""
    distinct = cells.unique(maintain_order=True)
    is_varied, step = len(distinct) > MAX_CATEGORIES, len(distinct) // _SAMPLE_CELLS + 1
    picked = distinct.gather_every(step).to_list()
    numbers = distinct.cast(pl.Float64, strict=False).to_numpy()
    if are_plain(picked) and not np.isnan(numbers).any():  # The usual case needs few.
        picked = picked[:: len(picked) // _PLAIN_SAMPLE_CELLS + 1]
    found = list(map(reading, picked))
    if len(found) < len(distinct):
        found.append(reading(distinct[int(np.nan_to_num(np.abs(numbers)).argmax())]))
        if not any(map(proves_mark, found)):
            found += map(reading, distinct.filter(distinct.str.contains(_MARKED))[:_SAMPLE_CELLS])
    return found, is_varied


def _are_numbers(cells: list[Reading], notation: Notation) -> bool:
    count = sum(cell.is_number and cell.unit in ("", notation.unit) for cell in cells)
    return 2 * count > len(cells)


def _plain_numbers(cells: pl.Series, notation: Notation) -> pl.Series:
    """Null for each cell that needs a closer look."""
    cell = pl.first()
    is_plain = pl.lit(True)
    if notation.unit:
        is_plain = cell.str.ends_with(notation.unit)
        cell = cell.str.strip_suffix(notation.unit).str.strip_chars_end()
    if notation.decimal_mark != ".":
        is_plain &= ~cell.str.contains(".", literal=True)
    if notation.decimal_mark == ",":
        cell = cell.str.replace(",", ".", literal=True)
    numbers = pl.when(is_plain).then(cell.cast(pl.Float64, strict=False))
    return cells.to_frame().select(numbers).to_series()


def _text(cells: pl.Series, is_nominal: bool = False) -> Text:
    levels = cells.unique(maintain_order=True)
    return Text(levels.to_list(), cells.cast(pl.Enum(levels)).to_physical().to_numpy(), is_nominal)
