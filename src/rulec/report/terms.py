"""A rule's terms on some rows: how many each acts on and how much, and its tables as charts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulec.arrays import Columns, Floats
from rulec.report.chart import Histogram, Series, chart
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node, columns_in, walk
from rulec.rule.piecewise import LOOKUP, PIECEWISE, STEPS, entries_of, look_up
from rulec.rule.rule import Rule
from rulec.rule.summands import Summand, summands
from rulec.rule.text import TextWriter

_BINS = 30


class TermRow(NamedTuple):
    output: str
    text: str
    n_rows: int
    """On which its condition holds, it names their category, or it is not level."""
    deviation: float
    low: float
    high: float


class Terms:
    def __init__(self, rule: Rule, columns: Columns) -> None:
        self.rule, self.writer = rule, TextWriter(rule.signature)
        self.evaluate = Evaluator(rule.signature, columns, rule.functions)
        self.terms = [
            (self.writer.variable(name), term)
            for name, terms in summands(rule).items()
            for term in terms
            if columns_in([term.whole])
        ]

    def _text(self, term: Summand) -> str:
        guard = "" if term.guard is None else f"if ({self.writer.expression(term.guard)}) "
        return guard + self.writer.expression(term.value)

    def _acts_on(self, term: Summand) -> Floats:
        acts = (
            np.ones(len(self.evaluate.columns[0]))
            if term.guard is None
            else self.evaluate(term.guard)
        )
        for node in walk(term.value):
            if node.op in ("min", "max", "clamp"):
                acts = acts * (self.evaluate(node) == self.evaluate(node.args[0]))
            elif node.op == LOOKUP:
                acts = acts * (self.evaluate(node) != 0)
        return acts

    def rows(self) -> Iterator[TermRow]:
        for output, term in self.terms:
            values = self.evaluate(term.whole)
            values = values[np.isfinite(values)].clip(-1e150, 1e150)
            effect = (values.std(), values.min(), values.max()) if len(values) else (0, 0, 0)
            count = int(np.count_nonzero(self._acts_on(term)))
            yield TermRow(output, self._text(term), count, *map(float, effect))

    def charts(self) -> Iterator[dict[str, object]]:
        for output, term in self.terms:
            for table in (node for node in walk(term.value) if node.op in PIECEWISE):
                operand, title = self.evaluate(table.args[0]), output
                if term.guard is not None:
                    operand = operand[self.evaluate(term.guard) != 0]
                    title += f" if {self.writer.expression(term.guard)}"
                yield self._chart(title, table, operand[np.isfinite(operand)])

    def _chart(self, title: str, table: Node, operand: Floats) -> dict[str, object]:
        name, entries = self.writer.expression(table.args[0]), entries_of(table)
        title, knots = f"{title}, by {name}", np.array([knot for knot, _ in entries])
        if table.op == LOOKUP:
            categories = self.rule.signature.features[table.args[0].column].categories
            codes = np.arange(len(categories))
            bars = Histogram(*np.histogram(operand, np.append(codes, len(codes)) - 0.5))
            series = Series("", codes, look_up(LOOKUP, codes, np.ravel(entries).tolist()), "dots")
            return chart(title, "", [series], list(enumerate(categories)), 0, bars)
        both = np.append(operand, knots).clip(-1e300, 1e300)
        edges = np.linspace(both.min(), both.max(), _BINS + 1)
        if table.op == STEPS:
            knots, levels = knots.repeat(2), np.repeat([0, *(v for _, v in entries)], 2)
        else:
            levels = np.pad([value for _, value in entries], 1, mode="edge")
        series = Series("", [edges[0], *knots, edges[-1]], levels)
        return chart(title, "", [series], histogram=Histogram(*np.histogram(operand, edges)))
