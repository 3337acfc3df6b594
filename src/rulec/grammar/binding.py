"""A grammar bound to a table: every terminal is a word of the rule language with a meaning."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple

from rulec.errors import Place, SourceError
from rulec.grammar.bnf import Grammar
from rulec.grammar.phrases import spelled_out
from rulec.grammar.spelling import MARK, Speller, Spelling, symbol_index
from rulec.limits import MAX_CODONS
from rulec.rule.lexer import ASSIGNMENTS, NAME, Lexeme, lex
from rulec.rule.node import Node, missing
from rulec.rule.parser import Parser
from rulec.rule.scope import Scope, subscript

FITTED = Node("fitted")
"""A constant for the search to fit. Those with the same `column` above zero share a value."""


class Production(NamedTuple):
    items: list[int | Lexeme]
    """Non-terminals by their index, and terminals."""
    place: Place

    @property
    def symbols(self) -> list[int]:
        return [item for item in self.items if isinstance(item, int)]

    def has_sign(self, signs: Sequence[str]) -> bool:
        """Or a function of one of these names."""
        words = (item for item in self.items if isinstance(item, Lexeme))
        return any(word.kind in ("symbol", "name") and word.text in signs for word in words)


def is_fitted(items: list[int | Lexeme]) -> bool:
    """Whether the items are one fitted constant and nothing else."""
    node = items[0].node if len(items) == 1 and isinstance(items[0], Lexeme) else None
    return node is not None and node.op == FITTED.op


@dataclass(frozen=True)
class BoundGrammar:
    """The symbols that can be reached. Symbol 0 is the start."""

    name: str
    names: list[str]
    productions: dict[int, list[Production]]
    least: dict[int, int]
    """The fewest codons in which each symbol can finish."""
    scope: Scope
    warnings: list[str]

    def lexemes(self) -> Iterator[Lexeme]:
        for productions in self.productions.values():
            for production in productions:
                yield from (item for item in production.items if isinstance(item, Lexeme))

    def cost(self, production: Production) -> int:
        return 1 + sum(self.least[symbol] for symbol in production.symbols)


def bind(
    grammar: Grammar,
    scope: Scope,
    builtins: Mapping[str, Sequence[Node]],
    count: Callable[[str], int | None],
    banned: Sequence[str] = (),
) -> BoundGrammar:
    """`builtins` gives the alternatives of symbols such as <feature>, unless the file does.
    Alternatives that hold one of the `banned` signs are left out."""
    grammar, builtins = spelled_out(grammar, builtins)
    for _, text, place in grammar.functions:
        parser = Parser(lex(text, place), scope, place.shifted(len(text)))
        parser.function()
        if parser.peek().kind != "end":
            raise parser.unexpected("the end of the line")
    builtins = {"const": [FITTED], **builtins}
    speller = Speller(grammar, scope.signature, builtins, count)
    scope.variables = _variables(speller, scope)
    productions: dict[int, list[Production]] = {}
    pending = [0]
    while pending:
        if (symbol := pending.pop()) in productions:
            continue
        if symbol in speller.spellings:
            productions[symbol] = [
                each for each in _productions(speller, symbol, scope) if not each.has_sign(banned)
            ]
        else:
            name, place = speller.names[symbol], speller.origin
            speller.spend(len(builtins[name]), place.offset)
            productions[symbol] = [
                Production([Lexeme("leaf", f"<{name}>", place, node)], place)
                for node in builtins[name]
            ]
        pending += (child for item in productions[symbol] for child in item.symbols)
    _give_constants_codons(productions, speller.names)
    least = _least_codons(productions)
    _check_ends(grammar, speller.names, productions, least)
    # What is left unfinished needs a built-in symbol for which this table has no column.
    usable = {
        symbol: [item for item in productions[symbol] if set(item.symbols) <= least.keys()]
        for symbol in sorted(least)
    }
    return BoundGrammar(grammar.name, speller.names, usable, least, scope, _unreachable(grammar))


def _variables(speller: Speller, scope: Scope) -> set[str]:
    """The names that sentences assign to, directly or as the words of a symbol."""
    names: set[str] = set()
    for spelling in (each for group in speller.spellings.values() for each in group):
        for mark, name in re.findall(
            rf"(?:({MARK})|(?<![\w.])({NAME}))\s*+[-+]?=(?!=)", spelling.text
        ):
            words = speller.words(symbol_index(mark)) if mark and scope.knows_columns else [name]
            names.update(filter(scope.is_assignable, words or ()))
    return names - {""}


def _lists_functions(speller: Speller, symbol: int, scope: Scope) -> bool:
    """Such a word as floor may name both a function and something of the table's."""
    words = [spelling.text for spelling in speller.spellings[symbol]]
    if not all(map(scope.callee, words)):
        return False
    texts = (each.text for group in speller.spellings.values() for each in group)
    calls = (call for text in texts for call in re.findall(rf"({MARK})\s*\(", text))
    return not all(map(scope.is_taken, words)) or symbol in map(symbol_index, calls)


def _productions(speller: Speller, symbol: int, scope: Scope) -> list[Production]:
    spellings = speller.spellings[symbol]
    lists_functions = _lists_functions(speller, symbol, scope)
    productions, errors = [], []
    for spelling in spellings:
        try:
            items = list(_items(spelling, speller, scope, lists_functions))
            productions.append(Production(items, speller.place((spelling.offsets or [0])[0])))
        except SourceError as error:
            # Joining <column> == <category> also pairs columns with each other's categories.
            if speller.names[symbol] or "has no category" not in error.message:
                raise
            errors.append(error)
    if not productions:
        raise errors[0]
    return productions


def _items(
    spelling: Spelling, speller: Speller, scope: Scope, lists_functions: bool
) -> Iterator[int | Lexeme]:
    for match in re.finditer(f"({MARK})|[^{MARK[1:-1]}]+", spelling.text):
        if match[1]:
            yield symbol_index(match[1])
            continue
        offsets = spelling.offsets[match.start() : match.end()]
        try:
            lexemes = lex(match.group(), Place("", "", 0))
        except SourceError as error:
            raise SourceError(speller.place(offsets[error.place.offset]), error.message) from None
        placed = [
            item._replace(place=speller.place(offsets[item.place.offset])) for item in lexemes
        ]
        yield from _resolved(placed, scope, lists_functions)


def _resolved(lexemes: list[Lexeme], scope: Scope, lists_functions: bool) -> Iterator[Lexeme]:
    """Lexemes with columns, classes and category tests as leaves. Other names are functions
    or variables."""
    rest = lexemes[::-1]
    while rest:
        word = rest.pop()
        ahead = [*rest[:-4:-1], *[Lexeme("end", "", word.place)] * 3]
        length, node = 0, None
        if word.kind == "name" and word.text == "return":
            continue
        is_assigned = ahead[0].is_symbol(*ASSIGNMENTS) and scope.is_assignable(word.text)
        is_read = scope.is_variable(word.text) and not ahead[0].is_symbol("(")
        if word.kind == "name" and (is_assigned or is_read) and not lists_functions:
            yield word._replace(kind="variable")
            continue
        if word.text == "missing" and ahead[0].is_symbol("(") and ahead[2].is_symbol(")"):
            length, node = 3, missing(scope.leaf(ahead[1]).column)
        elif word.kind == "name" and ahead[0].is_symbol("("):
            if not scope.callee(word.text):
                raise scope.unknown_function(word)
        elif word.kind == "indexed" and word.text[0] == "c":
            node = FITTED._replace(slot=subscript(word) + 1)
        elif word.kind == "name" and scope.callee(word.text) and not scope.is_taken(word.text):
            pass
        elif word.kind not in ("symbol", "number") and not lists_functions:
            node = scope.leaf(word)
            is_test = node.op == "feature" and ahead[0].is_symbol("=", "==", "!=")
            if is_test and (test := scope.category_test(node.column, ahead[1])):
                length, node = 2, test._replace(op="ne" if ahead[0].text == "!=" else "eq")
        del rest[len(rest) - length :]
        yield word if node is None else word._replace(kind="leaf", node=node)


def _give_constants_codons(productions: dict[int, list[Production]], names: list[str]) -> None:
    """A fitted value is stored with its codon, so each c[i] becomes a symbol of its own."""
    for items, place in [each for group in productions.values() for each in group]:
        for index, item in enumerate(items):
            if len(items) > 1 and is_fitted([item]):
                productions[len(names)], items[index] = [Production([item], place)], len(names)
                names.append("")


def _least_codons(productions: dict[int, list[Production]]) -> dict[int, int]:
    """Dijkstra's algorithm, as Knuth extended it to grammars. Endless symbols are absent."""
    flat = [(symbol, item.symbols) for symbol in productions for item in productions[symbol]]
    users: dict[int, list[int]] = {symbol: [] for symbol in productions}
    for index, (_, children) in enumerate(flat):
        for child in children:
            users[child].append(index)
    waiting = [len(children) for _, children in flat]
    ready = sorted((1, symbol) for symbol, children in flat if not children)
    least: dict[int, int] = {}
    while ready:
        codons, symbol = heappop(ready)
        if symbol in least:
            continue
        least[symbol] = codons
        for index in users[symbol]:
            waiting[index] -= 1
            if not waiting[index]:
                parent, children = flat[index]
                heappush(ready, (min(1 + sum(least[c] for c in children), MAX_CODONS), parent))
    return least


def _check_ends(
    grammar: Grammar,
    names: list[str],
    productions: dict[int, list[Production]],
    least: dict[int, int],
) -> None:
    stand_in = [Production([], next(iter(grammar.places.values())))]
    could_end = _least_codons({symbol: items or stand_in for symbol, items in productions.items()})
    for symbol in sorted(productions, reverse=True):
        if symbol not in could_end:
            message = f"<{names[symbol]}> never ends; give it an alternative that does not recur"
            raise SourceError(grammar.places[names[symbol]], message)
    place = grammar.places[names[0]]
    if 0 not in least:
        empty = " or ".join(
            f"<{names[symbol]}>" for symbol in productions if not productions[symbol]
        )
        raise SourceError(place, f"every rule needs {empty}, and this table and method have none")
    if max(least.values()) >= MAX_CODONS:
        raise SourceError(place, f"a symbol needs more than the limit of {MAX_CODONS} codons")


def _unreachable(grammar: Grammar) -> list[str]:
    reached: set[str] = set()
    pending = [next(iter(grammar.alternatives))]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            items = (item for items in grammar.alternatives.get(name, ()) for item in items)
            pending += (item.text for item in items if item.kind == "symbol")
    return [
        place.explain(f"<{name}> is never used")
        for name, place in grammar.places.items()
        if name not in reached
    ]
