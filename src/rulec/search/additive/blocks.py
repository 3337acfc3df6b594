"""<block> and <block_test>: parts of a sum's terms, which new terms may build on."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from rulec.arrays import Array
from rulec.grammar.tables import Tables
from rulec.native.kernel import Kernel
from rulec.rule.node import Node, is_truth

_SLOTS = 256
_EMPTY_SLOT = _SLOTS - 1  # Its values are all zero, so a term that reads it is worthless.
BLOCK_SYMBOLS = {
    name: [Node("block", slot=slot, name=name) for slot in range(_SLOTS)]
    for name in ("block", "block_test")
}
"""Their alternatives. A slot lasts as long as its expression."""


def block_symbols(tables: Tables) -> dict[str, int]:
    """Those that the grammar uses."""
    return {
        name: tables.symbols_by_name[name]
        for name in BLOCK_SYMBOLS
        if name in tables.symbols_by_name
    }


class Blocks:
    def __init__(self, tables: Tables) -> None:
        self._symbols = block_symbols(tables)
        self._inputs = {node: n for n, node in enumerate(tables.inputs) if node.op == "block"}
        self._slots: dict[str, dict[Node, int]] = {name: {} for name in self._symbols}
        self._aliases: dict[int, Array] = {}

    def __bool__(self) -> bool:
        return any(self._slots.values())

    def offer(self, nodes: Sequence[Node]) -> Iterator[tuple[int, Node]]:
        """These take the place of the old ones. Gives each new one, after its input's index."""
        for name, old in self._slots.items():
            fitting = [node for node in nodes if is_truth(node) == (name == "block_test")]
            slots = self._slots[name] = {node: old[node] for node in fitting if node in old}
            free = sorted(set(range(_EMPTY_SLOT)) - set(slots.values()))
            for node, slot in zip([n for n in fitting if n not in old], free, strict=False):
                slots[node] = slot
                yield self._inputs[BLOCK_SYMBOLS[name][slot]], node

    def deal(self, rng: Generator, kernel: Kernel) -> None:
        """Make each free slot an alias of one in use, so that any codon picks a block."""
        for name, symbol in self._symbols.items():
            used = np.array(list(self._slots[name].values()) or [_EMPTY_SLOT])
            # The newest blocks come last, and are the least explored.
            aliases = self._aliases[symbol] = used[
                (len(used) * rng.random(_SLOTS) ** 0.5).astype(int)
            ]
            aliases[used] = used
            kernel.redirect(symbol, aliases, math.log(1 + len(used)))

    def settle(self, codons: Array, symbols: Array) -> None:
        """Replace aliases in place, so that the genomes mean the same after the next deal."""
        for symbol, aliases in self._aliases.items():
            places = np.nonzero(symbols == symbol)
            codons[places] = aliases[codons[places] % _SLOTS]
