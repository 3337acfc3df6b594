"""Sample sentences, and the check that every production can be part of a valid rule."""

import re
from collections.abc import Iterator
from random import Random

from rulec.errors import SourceError
from rulec.grammar.binding import BoundGrammar, Production
from rulec.rule.lexer import Lexeme
from rulec.rule.node import Node, const, named, rewrite, walk
from rulec.rule.parser import Parser
from rulec.rule.rule import Step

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

    def samples(self, count: int) -> Iterator[Step]:
        for _ in range(count * _TRIES):
            try:
                yield parse_sentence(self.derive([], [], self.random.randint(8, 40)), self.grammar)
            except SourceError:
                continue
            if not (count := count - 1):
                return


def parse_sentence(lexemes: list[Lexeme], grammar: BoundGrammar) -> Step:
    """The sentence's one statement, with fitted constants as the names `c` or `c[i]`."""
    end = lexemes[-1].place if lexemes else grammar.productions[0][0].place
    parser = Parser(_with_whole_numbers(lexemes), grammar.scope, end)
    step = parser.statement()
    if parser.peek().kind != "end":
        raise parser.unexpected("an operator or the end of the rule")
    if step.guard is not None or step.adds or any(n.op == "name" for n in walk(step.value)):
        raise SourceError(end, "a rule must be one expression, or one if chain with a final else")
    for node in walk(step.value):
        if any(arg.op == "label" for arg in node.args[: 1 if node.op == "if" else None]):
            raise SourceError(end, "a class can be an outcome, but not an operand")

    def shown(node: Node) -> Node:
        if node.op == "fitted":
            return named(f"c{node.slot - 1}" if node.slot else "c")
        return const(0) if node.op == "block" else node

    return step._replace(value=rewrite(step.value, shown))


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
            parse_sentence(sampler.derive(path[::-1], symbols[::-1], attempt // 4), sampler.grammar)
        except SourceError as error:
            errors.append(error)
        else:
            return None
    return errors[0]
