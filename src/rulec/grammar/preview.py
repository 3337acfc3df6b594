"""A grammar on its own: checked and sampled without a table."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from rulec.errors import SourceError
from rulec.grammar.binding import BoundGrammar, bind
from rulec.grammar.bnf import Grammar, load_grammar
from rulec.grammar.sentences import Sampler, checked
from rulec.limits import MAX_COLUMNS
from rulec.rule.lexer import Lexeme
from rulec.rule.node import Node, apply, feature, is_category, label
from rulec.rule.scope import Scope, subscript
from rulec.rule.signature import Feature, Signature
from rulec.rule.text import TextWriter
from rulec.rule.window_operators import WINDOW_OPERATORS

_STAND_INS = 4


class _OpenScope(Scope):
    """Takes any unknown word for a column, a category or a class."""

    def _added(self, name: str, categories: tuple[str, ...] = ()) -> int:
        if name not in self.columns:
            self.columns[name] = len(self.signature.features)
            features = (*self.signature.features, Feature(name, categories))
            self.signature = replace(self.signature, features=features)
        return self.columns[name]

    def column(self, lexeme: Lexeme) -> int | None:
        if lexeme.kind == "indexed" and lexeme.text[0] != "c" and subscript(lexeme) < MAX_COLUMNS:
            return self._added(f"x{subscript(lexeme) + 1}")
        is_numbered = lexeme.kind == "name" and re.fullmatch(r"[xX][1-9][0-9]{0,3}", lexeme.text)
        return self._added(lexeme.text) if is_numbered else super().column(lexeme)

    def category_test(self, column: int, lexeme: Lexeme) -> Node | None:
        features = list(self.signature.features)
        if lexeme.kind == "string" and lexeme.text not in features[column].categories:
            features[column] = replace(
                features[column], categories=(*features[column].categories, lexeme.text)
            )
            self.signature = replace(self.signature, features=tuple(features))
        return super().category_test(column, lexeme)

    def unknown_leaf(self, lexeme: Lexeme) -> Node:
        if lexeme.kind == "string":
            self.signature = replace(self.signature, classes=(*self.signature.classes, lexeme.text))
            return label(len(self.signature.classes) - 1)
        if (
            "." in lexeme.text
            and lexeme.kind == "name"
            and lexeme.text.startswith(("np.", "math."))
        ):
            raise self.unknown_function(lexeme)
        if len(self.columns) > MAX_COLUMNS:
            return super().unknown_leaf(lexeme)
        return feature(self._added(lexeme.text))


def bind_without_data(name: str) -> BoundGrammar:
    numeric = [feature(column) for column in range(_STAND_INS)]
    features = (*(Feature(f"x{n + 1}") for n in range(_STAND_INS)), Feature("kind", ("a", "b")))
    builtins = {
        "feature": numeric,
        "numeric": numeric,
        "positive": numeric,
        "category": [is_category(_STAND_INS, code) for code in range(2)],
        "class": [label(0), label(1)],
        "difference": [],
        "block": [],
        "block_test": [],
    }
    counts = {"dataset_n_vars": _STAND_INS, "dataset_n_is": 2, "dataset_n_os": 2}
    grammar = load_grammar(name)

    def bound(reading: Grammar, has_windows: bool, knows_columns: bool) -> BoundGrammar:
        scope = _OpenScope(Signature(features, "target", ("first", "second")))
        scope.has_windows, scope.knows_columns = has_windows, knows_columns
        vector = {"vector": [apply("magnitude", *numeric[:3])]} if has_windows else {}
        return bind(reading, scope, {**builtins, **vector}, counts.get)

    # Such names as mean and energy may be a table's columns, or a grammar's own functions. And
    # `<v> = <e>` may compare, or assign.
    words = set(re.findall(r"\w+", re.sub("#.*", "", grammar.text)))
    errors = []
    for has_windows in (False, True) if words & WINDOW_OPERATORS.keys() else (False,):
        for assigns in (False, True):
            try:
                return checked(
                    grammar, partial(bound, has_windows=has_windows, knows_columns=assigns)
                )
            except SourceError as error:
                errors.append(error)
    raise errors[-1]


def sample_texts(grammar: BoundGrammar, count: int, seed: int) -> Iterator[str]:
    writer = TextWriter(grammar.scope.signature)
    for steps in Sampler(grammar, seed).samples(count):
        lines = (line for step in steps for line in writer.statement(step))
        yield "\n".join(lines) if steps[0].name else writer.expression(steps[0].value)
