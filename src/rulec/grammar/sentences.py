"""Sample sentences, and the check that every production can be part of a valid rule."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random

from rulec.errors import RulecError, SourceError
from rulec.grammar.binding import FITTED, BoundGrammar, Production
from rulec.grammar.bnf import Grammar, parse_grammar
from rulec.rule.lexer import Lexeme
from rulec.rule.node import Node, const, named, rewrite, walk
from rulec.rule.parser import Parser
from rulec.rule.rule import Rule, Step
from rulec.rule.simplify import inlined

_TRIES = 40


class Sampler:
    def __init__(self, grammar: BoundGrammar, seed: int = 0) -> None:
        self.grammar, self.random = grammar, Random(seed)
        self.shortest = {
            symbol: [item for item in items if grammar.cost(item) == grammar.least[symbol]]
            for symbol, items in grammar.productions.items()
        }

    def derive(self, path: list[Production], symbols: list[int], freedom: int) -> list[Lexeme]:
        """A random sentence in which `symbols`, each a child of the last, take the productions
        in `path`. After `freedom` free choices it ends as soon as it can."""
        lexemes = []
        pending: list[tuple[int | Lexeme, int]] = [(0, 0 if path else -1)]
        while pending:
            item, level = pending.pop()
            if isinstance(item, Lexeme):
                lexemes.append(item)
                continue
            freedom -= level < 0
            choices = self.grammar.productions[item] if freedom >= 0 else self.shortest[item]
            items = (path[level] if level >= 0 else self.random.choice(choices)).items
            onward = items.index(symbols[level + 1]) if 0 <= level < len(path) - 1 else None
            pending += [(x, level + 1 if i == onward else -1) for i, x in enumerate(items)][::-1]
        return lexemes

    def samples(self, count: int) -> Iterator[list[Step]]:
        """With fitted constants as the names `c` or `c[i]`."""
        for _ in range(count * _TRIES):
            lexemes = self.derive([], [], self.random.randint(8, 40))
            try:
                steps = parse_sentence(lexemes, self.grammar)
            except SourceError:
                continue
            yield [step.mapped(lambda root: rewrite(root, _shown)) for step in steps]
            if not (count := count - 1):
                return

    def expressions(self, count: int) -> Iterator[Node]:
        """Each sample's answer, as one expression."""
        for steps in self.samples(count):
            with suppress(RulecError):
                rule = Rule(self.grammar.scope.signature, tuple(steps))
                yield inlined(rule, expand_calls=False)[steps[-1].name]


def _shown(node: Node) -> Node:
    if node.op == FITTED.op:
        return named(f"c{node.slot - 1}" if node.slot else "c")
    return const(0) if node.op == "block" else node


def parse_sentence(
    lexemes: list[Lexeme], grammar: BoundGrammar, reads_anything: bool = False
) -> list[Step]:
    end = lexemes[-1].place if lexemes else grammar.productions[0][0].place
    parser = Parser(_with_whole_numbers(lexemes), grammar.scope, end)
    parser.reads_anything = reads_anything
    steps = parser.statements()
    while parser.peek().kind != "end":
        steps = parser.followed(steps)
    parser.check_answer(steps)
    for node in (node for step in steps for root in step.expressions for node in walk(root)):
        if any(arg.op == "label" for arg in node.args[: 1 if node.op == "if" else None]):
            raise SourceError(end, "a class can be an outcome, but not an operand")
    return steps


def sentence_of(
    codons: Sequence[int], values: Sequence[float], grammar: BoundGrammar
) -> list[Step]:
    """The statements of a genome that the kernel has steered, and whose constants have these
    `values`. Each has its codon, plus one, as `slot`."""
    lexemes, read = [], 0
    shared: dict[int, int] = {}
    pending: list[int | Lexeme] = [0]
    while pending:
        if isinstance(item := pending.pop(), int):
            choices = grammar.productions[item]
            pending += choices[codons[read] % len(choices)].items[::-1]
            read += 1
        elif item.node and item.node.op == FITTED.op:
            slot = shared.setdefault(item.node.slot, read) if item.node.slot else read
            lexemes.append(item._replace(node=const(values[slot - 1])._replace(slot=slot)))
        else:
            lexemes.append(item)
    return parse_sentence(lexemes, grammar)


def _with_whole_numbers(lexemes: list[Lexeme]) -> list[Lexeme]:
    joined: list[Lexeme] = []
    for lexeme in lexemes:
        is_piece = lexeme.kind == "number" or lexeme.is_symbol(".")
        if is_piece and joined and (joined[-1].kind == "number" or joined[-1].is_symbol(".")):
            text = joined[-1].text + lexeme.text
            if not re.fullmatch(r"[0-9]*\.?[0-9]*", text):
                raise SourceError(lexeme.place, f"{text} is not a number")
            joined[-1] = joined[-1]._replace(kind="number", text=text)
        else:
            joined.append(lexeme)
    return joined


def checked(grammar: Grammar, bind: Callable[[Grammar], BoundGrammar]) -> BoundGrammar:
    """As plain BNF if it is valid so, and else as EBNF."""

    def valid(reading: Grammar) -> BoundGrammar:
        check(bound := bind(reading))
        return bound

    other = grammar
    with suppress(SourceError):
        other = parse_grammar(grammar.text, grammar.name, grammar.is_shipped, is_extended=True)
    if len(other.alternatives) == len(grammar.alternatives):
        return valid(grammar)
    try:
        bound = valid(grammar)
    except SourceError as error:
        try:
            return valid(other)
        except SourceError as extended:  # A wrong word fails both, and EBNF's signs only BNF.
            raise extended from error
    with suppress(SourceError):
        valid(other)
        place = next(p for name, p in other.places.items() if name not in grammar.places)
        doubt = place.explain("this is read as plain BNF; for EBNF, begin the file with %ebnf")
        return replace(bound, warnings=[*bound.warnings, doubt])
    return bound


def check(grammar: BoundGrammar) -> None:
    """Refuse a production with which no valid rule can be found."""
    sampler = Sampler(grammar)
    parents: dict[int, list[tuple[int, Production]]] = {0: []}
    order = [0]
    for symbol in order:
        for production in grammar.productions[symbol]:
            for child in production.symbols:
                if child not in parents:
                    order.append(child)
                parents.setdefault(child, []).append((symbol, production))
    rank = {symbol: index for index, symbol in enumerate(order)}
    failures = []
    for symbol in order:
        shapes = {_shape(production): production for production in grammar.productions[symbol]}
        for production in shapes.values():
            if error := _failure(sampler, parents, rank, symbol, production):
                is_own = any(
                    isinstance(i, Lexeme) and i.place == error.place for i in production.items
                )
                failures.append((is_own, rank[symbol], production, error))
            if len(failures) >= 20:
                break
    if failures:
        # A broken production also fails those that cannot do without it: blame the deepest.
        is_own, _, production, error = max(failures, key=lambda failure: failure[1::-1])
        message = f"this alternative cannot be part of a valid rule: {error.message}"
        raise SourceError(error.place if is_own else production.place, message)
    if grammar.scope.variables and not next(sampler.samples(5), None):
        message = "its sentences read a name before they give it a value"
        raise SourceError(grammar.productions[0][0].place, message)


def _shape(production: Production) -> tuple[object, ...]:
    """Equal for productions that parse alike, such as all the columns."""
    return tuple(
        item
        if isinstance(item, int)
        else item.node.op
        if item.node
        else re.sub(r"^\d+", "0", item.text)
        for item in production.items
    )


def _failure(
    sampler: Sampler,
    parents: dict[int, list[tuple[int, Production]]],
    rank: dict[int, int],
    symbol: int,
    production: Production,
) -> SourceError | None:
    errors = []
    for attempt in range(_TRIES):
        symbols, path = [symbol], [production]
        detours = attempt % 3  # A production may be valid only below a longer way from the start.
        while symbols[-1] or (detours > 0 and parents[0]):
            nearer = [
                p for p in parents[symbols[-1]] if detours > 0 or rank[p[0]] < rank[symbols[-1]]
            ]
            parent, through = sampler.random.choice(nearer)
            symbols.append(parent)
            path.append(through)
            detours -= 1
        try:
            lexemes = sampler.derive(path[::-1], symbols[::-1], attempt // 4)
            parse_sentence(lexemes, sampler.grammar, reads_anything=True)
        except SourceError as error:
            errors.append(error)
        else:
            return None
    return errors[0]
