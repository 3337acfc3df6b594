"""From genomes to terms of a log's channels, with their constants placed."""

import math
from dataclasses import replace

import numpy as np

from rulec.arrays import Array
from rulec.errors import RulecError
from rulec.native.kernel import Genomes, Kernel
from rulec.rule.digits import shortest_near
from rulec.rule.node import Node, apply, const, named, rewrite, walk
from rulec.rule.operators import OPERATORS
from rulec.rule.window_operators import FREQUENCY, SAMPLES, WINDOW_OPERATORS
from rulec.rule.windows import is_signal, with_calls_spelled_out
from rulec.search.genome.genetics import FULL_CODON
from rulec.search.genome.language import library_for, tables_for
from rulec.search.run import Run
from rulec.search.windows.examples import Examples
from rulec.signals.bands import width_for

_LAG_SHARE, _LONGEST_LAG = 4, 256  # A lag leaves most of the window, and a history that fits RAM.
_LAG_DIGITS = 3  # Binary ones. Finer lags fit noise, and features cannot share them.
_SPANS = 8, 128  # Of a band's filter.
_SWEPT_WIDTHS, _SWEEP_STEP = 4, 0.75  # Evolution narrows a band further, once one has shown a gain.
_POINTLESS_TWICE = "add", "sub", "min", "max"
_BANDED = [name for name, row in WINDOW_OPERATORS.items() if row.takes.endswith(FREQUENCY)]
_LOW_FREQUENCY_BIAS = 1.5  # Most signals have more to tell low down.
_LEVEL_SLACK = 0.015  # Of a signal's spread, by which a level may move to get fewer digits.


def _is_fitted(node: Node) -> bool:
    return node.op == "const" and node.slot > 0


def _tidied(node: Node) -> Node:
    """Without a zero that is added, or a minus sign after another."""
    if node.op not in ("add", "sub") or (last := node.args[1]).op != "const" or last.value > 0:
        return node
    other = "add" if node.op == "sub" else "sub"
    return apply(other, node.args[0], const(-last.value)) if last.value else node.args[0]


class Language:
    def __init__(self, run: Run, examples: Examples) -> None:
        tables, self.examples, self.window = tables_for(run), examples, examples.window
        self.functions = {function.name: function for function in tables.functions}
        # The kernel only maps here, so it needs no function's body.
        stubs = tuple(f._replace(body=named(f.parameters[0])) for f in tables.functions)
        self.tables = replace(tables, functions=stubs)
        self.kernel = Kernel.for_mapping(library_for(run, self.tables))
        self.genome_length = tables.codons_for(run.options.genome_length)

    def trees(self, codons: Array) -> list[Node | None]:
        return self.kernel.decode(Genomes(codons, np.zeros(codons.shape, np.float32)))

    def term(self, tree: Node, codons: Array) -> Node:
        """A fitted constant's codon is its place in the range that its operator gives it."""

        def placed(node: Node) -> Node:
            if node.op in _POINTLESS_TWICE and node.args[0] == node.args[1]:
                raise RulecError(f"a term takes the {node.op} of something and itself")
            if not any(map(_is_fitted, node.args)):
                return node
            shares = {
                index: (int(codons[(arg.slot - 1) % len(codons)]) + 0.5) / FULL_CODON
                for index, arg in enumerate(node.args)
                if _is_fitted(arg)
            }
            numbers = self._numbers(node, shares)
            args = (const(numbers[i]) if i in numbers else arg for i, arg in enumerate(node.args))
            return _tidied(node._replace(args=tuple(args)))

        term = rewrite(with_calls_spelled_out(tree, self.functions), placed)
        if is_signal(term):
            raise RulecError("a term must reduce its signals, as mean(...) does")
        return term

    def _numbers(self, node: Node, shares: dict[int, float]) -> dict[int, float]:
        if row := WINDOW_OPERATORS.get(node.op):
            if row.takes.endswith(SAMPLES) and 1 in shares:
                return {1: self._samples(shares[1], is_filter=node.op != "lag")}
            if node.op in _BANDED:
                if {1, 2} <= shares.keys():
                    return dict(enumerate(self._band(shares[1], shares[2]), 1))
                return {index: round(share / 2, 3) for index, share in shares.items()}
        beside = OPERATORS[node.op].beside if node.op in OPERATORS else "level"
        other = next((arg for arg in node.args if not _is_fitted(arg)), None)
        if other is None or beside not in ("level", "offset") or node.op == "div":
            return {index: round(4 ** (2 * share - 1), 1) for index, share in shares.items()}
        levels = (self.examples.level(other, share) for share in sorted(shares.values()))
        sign = -1 if beside == "offset" else 1
        short = (sign * shortest_near(level, _LEVEL_SLACK * spread) for level, spread in levels)
        return dict(zip(shares, short, strict=True))

    def _samples(self, share: float, is_filter: bool) -> int:
        """A moving mean's length is a power of two, which needs no division."""
        longest = min(max(self.window.length // _LAG_SHARE, 1), _LONGEST_LAG)
        if is_filter:
            return 2 << int(share * max(longest.bit_length() - 1, 1))
        samples = min(round(0.8 * (1.5 * longest) ** share), longest)
        unit = 1 << max(samples.bit_length() - _LAG_DIGITS, 0)
        return samples // unit * unit

    @property
    def _widths(self) -> list[float]:
        count = max(min(self.window.length // 2, _SPANS[1]) // _SPANS[0], 1).bit_length()
        return [width_for(_SPANS[0] << n) for n in range(count)]

    def sweep(self, tree: Node, codons: Array) -> Array:
        """Copies of a genome whose fitted band moves over the spectrum, at each of a few widths."""
        bands = (n.args[1:] for n in walk(tree) if n.op in _BANDED)
        slots = next(
            ([e.slot - 1 for e in ends] for ends in bands if all(map(_is_fitted, ends))), []
        )
        shares = [
            ((2 * centre) ** (1 / _LOW_FREQUENCY_BIAS), (index + 0.5) / len(self._widths))
            for index, width in enumerate(self._widths[:_SWEPT_WIDTHS] if slots else ())
            for centre in np.arange(width / 2, 0.5 - width / 4, width * _SWEEP_STEP).tolist()
        ]
        copies = np.tile(codons, (len(shares), 1))
        copies[:, slots] = np.reshape(shares, (len(shares), len(slots))) * (FULL_CODON - 1)
        return copies

    def _band(self, place: float, narrowness: float) -> tuple[float, float]:
        width = self._widths[int(narrowness * len(self._widths))]
        digits = math.ceil(-math.log10(width / 3))
        width = round(width, digits := max(digits, 2))
        low = round(min(max(place**_LOW_FREQUENCY_BIAS / 2 - width / 2, 0), 0.5 - width), digits)
        return low, round(low + width, digits)
