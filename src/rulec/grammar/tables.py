"""A bound grammar as the integer tables that the kernel maps genomes with."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise, takewhile

import numpy as np

from rulec.arrays import Array
from rulec.errors import SourceError
from rulec.grammar.binding import FITTED, BoundGrammar, Production, is_fitted
from rulec.limits import MAX_CODONS, MAX_VARIABLES
from rulec.rule.lexer import Lexeme
from rulec.rule.node import Node, size
from rulec.rule.operators import COMPARISON, INFIX, OPERATORS, POWER, PREFIXES, binding_power
from rulec.rule.rule import Function

_PUNCTUATION = {
    "(": "OPEN", ")": "CLOSE", "{": "BEGIN", "}": "FINISH", ",": "COMMA", ".": "POINT",
    "?": "QUESTION", ":": "COLON", ";": "SEMICOLON", "if": "IF", "then": "THEN", "else": "ELSE",
}  # fmt: skip
_UPDATES = {"+=": "add", "-=": "sub"}
KINDS: tuple[str, ...] = ("END", "LITERAL", "INPUT", "FITTED", "DIGITS", "CALL", "SIGN")
KINDS += ("VARIABLE", "UPDATE")
KINDS += tuple(dict.fromkeys(_PUNCTUATION.values()))
LEAF_OPCODES = ("LITERAL", "INPUT", "FITTED")
_CONSTANT_NATS = 1.5  # What choosing a fitted constant's value is taken to cost.

TOKEN = np.dtype(
    [
        ("value", "f8"),
        *((name, "i4") for name in ("kind", "op", "power", "prefix", "reach", "size")),
    ]
)
_RUN = 4  # The tokens, and the symbols, that one step of the mapper handles.
SYMBOL = np.dtype(
    [("first", "u4"), ("count", "u4"), ("inverse", "u4"), ("least", "i2"), ("reads", "i2")]
)
"""A symbol's productions, 2**32 over their count, its fewest codons, and whether it reads one."""
PRODUCTION = np.dtype(
    [
        ("tokens", "i4", _RUN), ("symbols", "i4", _RUN), ("n_tokens", "i1"), ("n_symbols", "i1"),
        ("extra", "i2"), ("nats", "f4"),
    ]
)  # fmt: skip
"""The tokens to write at once, the symbols to push, last first, and the codons that it needs beyond
its symbol's fewest."""

type Token = tuple[float, int, int, int, int, int, int]


@dataclass(frozen=True)
class Tables:
    symbols: Array
    productions: Array
    tokens: Array
    inputs: list[Node]
    """What the kernel reads from each of its columns."""
    calls: list[Node]
    """The operators and functions behind the opcodes that follow LEAF_OPCODES."""
    functions: tuple[Function, ...]
    assigned: frozenset[str]
    """The names that the grammar's sentences assign to."""
    symbols_by_name: dict[str, int]
    is_constant: Array
    """For each symbol, whether its codon places a fitted constant. Index -1 is False."""
    is_recursive: Array
    """Likewise, whether it can hold itself, directly or through one other symbol."""
    twins: Array
    """For each production, the next of its symbol that holds the same symbols, or itself."""
    grammar: BoundGrammar

    @cached_property
    def arities(self) -> list[int]:
        """Of the `calls`."""
        callees = (self.grammar.scope.callee(call.name or call.op) for call in self.calls)
        return [callee[1] for callee in callees if callee]

    def codons_for(self, spare: int) -> int:
        """Enough for the shortest sentence and so many more, within the limit."""
        return min(int(self.symbols["least"][0]) + spare, MAX_CODONS)

    @property
    def has_constants(self) -> bool:
        return bool(self.is_constant.any())


class _Builder:
    def __init__(self, grammar: BoundGrammar) -> None:
        self.scope = grammar.scope
        self.inputs: dict[Node, int] = {}
        self.tokens: dict[Token, int] = {(0, KINDS.index("END"), 0, 0, 0, 0, 0): 0}
        self.assigned: dict[str, int] = {}
        """From one, since zero stands for an expression alone."""
        # Sorted, so that grammars with the same operators share one compiled kernel.
        used = {Node("if"), *(call for lexeme in grammar.lexemes() for call in self._calls(lexeme))}
        self.calls = sorted(used)

    def _calls(self, lexeme: Lexeme) -> Iterator[Node]:
        if lexeme.kind == "name" and (callee := self.scope.callee(lexeme.text)):
            yield callee[0]
        elif lexeme.is_symbol(*_UPDATES):
            yield Node(_UPDATES[lexeme.text])
        elif lexeme.kind == "symbol":
            spellings = (INFIX, PREFIXES, {"not": OPERATORS["not"]})
            yield from (Node(each[lexeme.text].name) for each in spellings if lexeme.text in each)

    def _opcode(self, call: Node) -> int:
        return len(LEAF_OPCODES) + self.calls.index(call)

    def _token(self, kind: str, value: float = 0, *fields: int, size: int = 1) -> int:
        op, power, prefix, reach = (*fields, 0, 0, 0, 0)[:4]
        token = (value, KINDS.index(kind), op, power, prefix, reach, size)
        return ~self.tokens.setdefault(token, len(self.tokens))

    def items(self, production: Production) -> Iterator[int]:
        """Symbols by their index, and tokens by the complement of theirs."""
        for item in production.items:
            yield from [item] if isinstance(item, int) else self._tokens(item)

    def _tokens(self, lexeme: Lexeme) -> Iterator[int]:
        text, node = lexeme.text, lexeme.node
        if lexeme.kind == "number" and re.fullmatch(r"[0-9.]{1,15}", text):
            for piece in re.findall(r"[0-9]+|\.", text):
                is_point = piece == "."
                yield (
                    self._token("POINT")
                    if is_point
                    else self._token("DIGITS", int(piece), len(piece))
                )
        elif lexeme.kind == "number" or (node and node.op == "const"):
            yield self._token("LITERAL", self.scope.leaf(lexeme).value)
        elif node and node.op == FITTED.op:
            yield self._token("FITTED", node.slot)
        elif node:
            yield self._token(
                "INPUT", self.inputs.setdefault(node, len(self.inputs)), size=size(node)
            )
        elif lexeme.kind == "variable":
            if (index := self.assigned.setdefault(text, len(self.assigned) + 1)) > MAX_VARIABLES:
                raise SourceError(lexeme.place, f"a grammar may set at most {MAX_VARIABLES} names")
            yield self._token("VARIABLE", index)
        elif text in _UPDATES:
            yield self._token("UPDATE", 0, self._opcode(Node(_UPDATES[text])))
        elif text in _PUNCTUATION:
            yield self._token(_PUNCTUATION[text])
        elif lexeme.kind == "name":
            yield self._token("CALL", 0, self._opcode(next(self._calls(lexeme))))
        else:
            yield self._sign(lexeme)

    def _sign(self, lexeme: Lexeme) -> int:
        """An operator's symbol, which may stand between operands, before one, or either. One that
        may also assign has the value 1."""
        infix = INFIX.get(lexeme.text)
        prefix = OPERATORS["not"] if lexeme.text == "not" else PREFIXES.get(lexeme.text)
        if not infix and not prefix:
            raise SourceError(lexeme.place, f"{lexeme.text} cannot be used here")
        between = (self._opcode(Node(infix.name)), binding_power(infix)) if infix else (0, 0)
        before = self._opcode(Node(prefix.name)) if prefix else 0
        reach = COMPARISON if lexeme.text == "not" else POWER if prefix or lexeme.text == "+" else 0
        return self._token("SIGN", lexeme.text == "=", *between, before, reach)


class _Packer:
    """Cuts productions into steps of a fixed size. What follows the first step goes to helper
    symbols that read no codon."""

    def __init__(self, grammar: BoundGrammar) -> None:
        self.symbols = [
            (0, 0, 0, grammar.least.get(s, 0), 1) for s in range(max(grammar.least) + 1)
        ]
        self.productions: list[tuple[object, ...]] = []
        self._helpers: dict[tuple[int, ...], int] = {}

    def define(self, symbol: int, bodies: list[tuple[int, ...]], nats: list[float]) -> None:
        least, reads = self.symbols[symbol][3:]
        steps = [
            (*self._step(body), min(reads + self._least(body), MAX_CODONS + 1) - least, cost)
            for body, cost in zip(bodies, nats, strict=True)
        ]
        # Multiplying a 16-bit codon by this, then by the count, gives their remainder.
        inverse = (0xFFFFFFFF // len(bodies) + 1) & 0xFFFFFFFF
        self.symbols[symbol] = (len(self.productions), len(bodies), inverse, least, reads)
        self.productions += steps

    def _least(self, body: tuple[int, ...]) -> int:
        return sum(self.symbols[item][3] for item in body if item >= 0)

    def _step(self, body: tuple[int, ...]) -> tuple[list[int], list[int], int, int]:
        tokens = [~item for item in takewhile(lambda item: item < 0, body[:_RUN])]
        rest = body[len(tokens) :]
        parts: list[tuple[int, ...]] = []
        for is_token, run in groupby(rest, lambda item: item < 0):
            items = tuple(run)
            parts += [items] if is_token else [(item,) for item in items]
        if len(parts) > _RUN or (len(parts) == 1 and len(rest) > 2 * _RUN):
            parts = [rest[: len(rest) // 2], rest[len(rest) // 2 :]]
        symbols = [self._symbol(part) for part in reversed(parts)]
        padding = [0] * _RUN
        return (tokens + padding)[:_RUN], (symbols + padding)[:_RUN], len(tokens), len(symbols)

    def _symbol(self, part: tuple[int, ...]) -> int:
        if len(part) == 1 and part[0] >= 0:
            return part[0]
        if part not in self._helpers:
            self._helpers[part] = symbol = len(self.symbols)
            self.symbols.append((0, 0, 0, min(self._least(part), MAX_CODONS + 1), 0))
            self.define(symbol, [part], [0])
        return self._helpers[part]


def build_tables(grammar: BoundGrammar) -> Tables:
    builder, packer = _Builder(grammar), _Packer(grammar)
    for symbol, alternatives in grammar.productions.items():
        bodies = [tuple(builder.items(production)) for production in alternatives]
        repeats = Counter(bodies)
        nats = [
            math.log(len(bodies) / repeats[body]) + _CONSTANT_NATS * is_fitted(production.items)
            for production, body in zip(alternatives, bodies, strict=True)
        ]
        packer.define(symbol, bodies, nats)
    is_constant = np.zeros(len(packer.symbols) + 1, bool)
    is_recursive = is_constant.copy()
    children = {
        symbol: {child for production in alternatives for child in production.symbols}
        for symbol, alternatives in grammar.productions.items()
    }
    for symbol, alternatives in grammar.productions.items():
        is_recursive[symbol] = any(
            symbol in {child, *children[child]} for child in children[symbol]
        )
        is_constant[symbol] = any(is_fitted(production.items) for production in alternatives)
    twins = np.arange(len(packer.productions))
    for symbol, alternatives in grammar.productions.items():
        groups = defaultdict(list)
        for index, production in enumerate(alternatives, packer.symbols[symbol][0]):
            groups[tuple(production.symbols) or index].append(index)
        for group in groups.values():
            for index, twin in pairwise([*group, group[0]]):
                twins[index] = twin
    return Tables(
        np.array(packer.symbols, SYMBOL),
        np.array(packer.productions, PRODUCTION),
        np.array(list(builder.tokens), TOKEN),
        list(builder.inputs),
        builder.calls,
        tuple(grammar.scope.functions.values()),
        frozenset(builder.assigned),
        {grammar.names[symbol]: symbol for symbol in grammar.productions},
        is_constant,
        is_recursive,
        twins,
        grammar,
    )
