"""The inverse of mapping: the choices by which a grammar derives a given expression."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from rulec.grammar.binding import FITTED, BoundGrammar
from rulec.rule.lexer import Lexeme
from rulec.rule.node import Node, walk
from rulec.rule.operators import (
    ATOM,
    CHOICE,
    INFIX,
    OPERATORS,
    OR,
    POWER,
    PREFIX,
    PREFIXES,
    binding_power,
)

Word = Hashable
"""A leaf, an operator's name, a call, a digit or a mark of punctuation."""
_MOST_ITEMS = 300_000


class Choice(NamedTuple):
    alternative: int
    constant: float | None = None


def _words(
    lexemes: list[int | Lexeme], grammar: BoundGrammar, has_else: bool
) -> Iterator[int | Word]:
    """A production without what has no bearing on the expression, such as `value =` and `;`."""
    for before, item in zip([0, *lexemes], lexemes, strict=False):
        if isinstance(item, int):
            yield item
        elif item.kind == "variable" or (
            isinstance(before, Lexeme) and before.kind == "variable" and item.is_symbol("=")
        ):
            continue
        elif item.is_symbol("if") and not has_else:
            yield ("call", Node("if"))
        elif item.node:
            yield FITTED if item.node.op == FITTED.op else item.node
        elif item.kind == "number":
            yield from item.text
        elif item.kind == "name" and (callee := grammar.scope.callee(item.text)):
            yield ("call", callee[0])
        elif operator := INFIX.get(item.text) or PREFIXES.get(item.text):
            yield operator.symbol or operator.name
        elif item.text not in (";", "then", "{", "}"):
            yield "!" if item.text == "not" else item.text


class _Speller:
    """Writes an expression with the words that the grammar has."""

    def __init__(self, known: set[Word], brackets: int, has_trailing_if: bool) -> None:
        """Operators of precedence `brackets` and above always get brackets."""
        self.known, self.brackets, self.has_trailing_if = known, brackets, has_trailing_if

    def __call__(self, node: Node, at_least: int = CHOICE) -> list[Word]:
        if not node.args or node in self.known:
            return [node]
        operator = OPERATORS.get(node.op)
        symbol = operator and (operator.symbol or operator.name)
        level = binding_power(operator) if operator else ATOM
        if node.op == "if" and self.has_trailing_if:
            test, yes, no = map(self, node.args, (OR, OR, CHOICE), strict=True)
            words = [*yes, "if", *test, "else", *no]
        elif node.op == "if" and "if" in self.known:
            test, yes, no = map(self, node.args)
            words = [
                "if",
                *(["(", *test, ")"] if level < self.brackets else test),
                *yes,
                "else",
                *no,
            ]
        elif symbol not in self.known or not operator:
            operands = [word for arg in node.args for word in (",", *self(arg))]
            return [("call", node._replace(args=())), "(", *operands[1:], ")"]
        elif level == PREFIX:
            return [symbol, *self(node.args[0], PREFIX)]
        elif level == CHOICE:
            words = [*self(node.args[0], OR), "?", *self(node.args[1]), ":", *self(node.args[2])]
        else:
            left = level + (level == POWER)
            words = [*self(node.args[0], left), symbol, *self(node.args[1], level + 1)]
        return ["(", *words, ")"] if level < at_least or level >= self.brackets else words


def _lattice(words: list[Word], known: set[Word]) -> list[list[tuple[Word, int, float | None]]]:
    """For each position, the (word, next position, fitted value) by which to go on. A number can
    be a fitted constant, or be spelled with or without padding zeros."""
    edges: list[list[tuple[Word, int, float | None]]] = []
    for word in words:
        if not (isinstance(word, Node) and word.op == "const"):
            edges.append([(word, len(edges) + 1, None)])
            continue
        whole, _, fraction = np.format_float_positional(abs(word.value)).partition(".")
        tails = {f".{fraction}{'0' * n}".rstrip(".") for n in range(3)}
        texts = [
            f"{'-' * (word.value < 0)}{'0' * n}{whole}{t}" for n in range(2) for t in sorted(tails)
        ]
        texts = [text for text in texts if known.issuperset(text)]
        start, end = len(edges), len(edges) + 1 + sum(len(text) - 1 for text in texts)
        edges.append([(FITTED, end, word.value), (word, end, None)])
        for text in texts:
            here = start
            for char in text[:-1]:
                edges[here].append((char, here := len(edges), None))
                edges.append([])
            edges[here].append((text[-1], end, None))
    return [*edges, []]


def derivations(root: Node, grammar: BoundGrammar) -> Iterator[list[Choice]]:
    """Leftmost derivations of the expression as written with few, then many, then any brackets.
    The last kind can group differently, so the caller must check what each maps to."""
    has_else = any(lexeme.is_symbol("else") for lexeme in grammar.lexemes())
    bodies = {
        symbol: [tuple(_words(production.items, grammar, has_else)) for production in productions]
        for symbol, productions in grammar.productions.items()
    }
    known: set[Word] = {word for group in bodies.values() for body in group for word in body}
    styles = [(brackets, ()) for brackets in (ATOM + 1, OPERATORS["add"].precedence, OR)]
    has_choice = has_else and any(node.op == "if" for node in walk(root))
    for brackets, optional in [*styles, (ATOM + 1, ("(", ")"))]:
        for has_trailing_if in (False, True)[: 1 + has_choice]:
            words = _Speller(known, brackets, has_trailing_if)(root)
            if found := _parse(bodies, _lattice(words, known), optional):
                yield found


def _parse(
    bodies: dict[int, list[tuple[int | Word, ...]]],
    edges: list[list[tuple[Word, int, float | None]]],
    optional: tuple[str, ...],
) -> list[Choice] | None:
    """Earley's algorithm. An item is (symbol, alternative, dot, origin), and keeps its choices."""
    Item = tuple[int, int, int, int]
    charts: list[dict[Item, tuple[Choice, ...]]] = [{} for _ in edges]
    waiting: dict[tuple[int, int], list[Item]] = defaultdict(list)
    finished: dict[tuple[int, int, int], tuple[Choice, ...]] = {}
    bodies = {**bodies, -1: [(0,)]}
    charts[0][-1, 0, 0, 0] = ()
    for position, chart in enumerate(charts):
        agenda, upcoming = list(chart), {word for word, _, _ in edges[position]} | set(optional)
        if sum(map(len, charts)) > _MOST_ITEMS:
            return None

        def advance(
            item: Item,
            choices: tuple[Choice, ...],
            to: int,
            agenda: list[Item] = agenda,
            here: int = position,
        ) -> None:
            moved = (*item[:2], item[2] + 1, item[3])
            if moved not in charts[to]:
                charts[to][moved] = choices
                agenda += [moved] * (to == here)

        while agenda:
            symbol, alternative, dot, origin = item = agenda.pop()
            body, choices = bodies[symbol][alternative], chart[item]
            if dot == len(body):
                if finished.setdefault((symbol, origin, position), choices) is choices:
                    for parent in waiting[symbol, origin]:
                        advance(parent, charts[origin][parent] + choices, position)
            elif isinstance(wanted := body[dot], int):
                if not waiting[wanted, position]:
                    for index, other in enumerate(bodies[wanted]):
                        if not other or isinstance(other[0], int) or other[0] in upcoming:
                            advance((wanted, index, -1, position), (Choice(index),), position)
                waiting[wanted, position].append(item)
                if empty := finished.get((wanted, position, position)):
                    advance(item, choices + empty, position)
            else:
                for word, to, value in edges[position]:
                    if word == wanted:
                        advance(
                            item, choices if value is None else (Choice(alternative, value),), to
                        )
                if wanted in optional:
                    advance(item, choices, position)
    return list(finished.get((0, 0, len(edges) - 1), ())) or None
