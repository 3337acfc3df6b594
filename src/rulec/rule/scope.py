"""What a word stands for, given a table and the user's functions."""

import math
import re
from contextlib import suppress

from rulec.errors import SourceError, suggestion
from rulec.rule.lexer import Lexeme
from rulec.rule.node import Node, const, feature, is_category, label
from rulec.rule.operators import BY_CALL_NAME
from rulec.rule.rule import CLASS, SCORE, VALUE, Function
from rulec.rule.signature import Signature
from rulec.rule.window_operators import WINDOW_OPERATORS


def _position(word: str, names: list[str]) -> int | None:
    """Where a word is among names, by its text or else by its number."""
    if word in names:
        return names.index(word)
    for index, name in enumerate(names):
        with suppress(ValueError):
            if float(name) == float(word):
                return index
    return None


class Scope:
    def __init__(self, signature: Signature) -> None:
        self.signature, self.has_windows = signature.source, bool(signature.window)
        self.columns = {item.name: index for index, item in enumerate(self.signature.features)}
        self.functions: dict[str, Function] = {}
        self.variables: set[str] = set()
        """The names that a grammar assigns to."""
        self.knows_columns = True
        """If not, `a = b` may compare two of them."""

    def callee(self, word: str) -> tuple[Node, int] | None:
        """A call without its operands, and how many it takes."""
        if word in self.functions:
            return Node("call", name=word), len(self.functions[word].parameters)
        operator = BY_CALL_NAME.get(re.sub(r"^(np|numpy|math)\.", "", word))
        row = operator or (self.has_windows and WINDOW_OPERATORS.get(word))
        return (Node(row.name), row.arity) if row else None

    def unknown_function(self, lexeme: Lexeme) -> SourceError:
        hint = self._hint(lexeme.text.rpartition(".")[2])
        return SourceError(lexeme.place, f"unknown function {lexeme.text}{hint}")

    def _hint(self, word: str, *others: str) -> str:
        if word in WINDOW_OPERATORS:
            return "; it needs --window, and in a grammar, --method additive"
        own = WINDOW_OPERATORS if self.has_windows else ()
        return suggestion(word, [*BY_CALL_NAME, *own, *self.functions, *others])

    def is_assignable(self, word: str) -> bool:
        """Whether `word =` assigns. After a column's name, `=` is the paper's equality."""
        is_column = word in self.columns or re.fullmatch(r"[xX][0-9]+", word)
        return word in (VALUE, CLASS, SCORE) or not is_column

    def is_variable(self, word: str) -> bool:
        is_constant = word.lower() in ("true", "false", "pi")
        is_tables = word in self.columns or word in self.signature.class_names
        return word in self.variables and not (is_tables or is_constant)

    def is_taken(self, word: str) -> bool:
        """By a column, a class or a variable."""
        return word in self.columns or word in self.signature.class_names or word in self.variables

    def column(self, lexeme: Lexeme) -> int | None:
        """A column given by name, as x1 (from one), or as x[0] or x[:, 0] (from zero)."""
        if lexeme.kind in ("name", "column") and lexeme.text in self.columns:
            return self.columns[lexeme.text]
        if lexeme.kind == "indexed" and lexeme.text[0] != "c":
            index = subscript(lexeme)
        elif lexeme.kind == "name" and re.fullmatch(r"[xX][0-9]{1,9}", lexeme.text):
            index = int(lexeme.text[1:]) - 1
        else:
            return None
        if not 0 <= index < (count := len(self.signature.features)):
            known = f"x1 to x{count}, or x[0] to x[{count - 1}]"
            raise SourceError(lexeme.place, f"no column {lexeme.text}: the table has {known}")
        return index

    def category_test(self, column: int, lexeme: Lexeme) -> Node | None:
        """`column == lexeme`, if the word names one of the column's categories."""
        categories = list(self.signature.features[column].categories)
        if lexeme.kind in ("string", "name", "number") and lexeme.text in categories:
            return is_category(column, categories.index(lexeme.text))
        if lexeme.kind == "string":
            name = self.signature.features[column].name
            hint = suggestion(lexeme.text, categories)
            raise SourceError(lexeme.place, f"{name} has no category {lexeme.text!r}{hint}")
        return None

    def class_index(self, lexeme: Lexeme) -> int | None:
        return _position(lexeme.text, self.signature.class_names)

    def leaf(self, lexeme: Lexeme) -> Node:
        """A number, a column or a class."""
        if lexeme.node is not None:
            return lexeme.node
        if lexeme.kind == "number":
            if not math.isfinite(float(lexeme.text)):
                raise SourceError(lexeme.place, "this number is too large")
            return const(float(lexeme.text))
        if (column := self.column(lexeme)) is not None:
            return feature(column)
        if lexeme.kind != "column" and (index := self.class_index(lexeme)) is not None:
            return label(index)
        if lexeme.kind == "name" and lexeme.text.lower() in ("true", "false"):
            return const(lexeme.text.lower() == "true")
        if lexeme.kind == "name" and lexeme.text in ("pi", "np.pi", "math.pi"):
            return const(math.pi)
        return self.unknown_leaf(lexeme)

    def unknown_leaf(self, lexeme: Lexeme) -> Node:
        if lexeme.kind == "string":
            hint = suggestion(lexeme.text, self.signature.class_names)
            raise SourceError(lexeme.place, f"unknown class {lexeme.text!r}{hint}")
        hint = self._hint(lexeme.text, *self.columns)
        raise SourceError(lexeme.place, f"unknown column or function {lexeme.text}{hint}")


def subscript(indexed: Lexeme) -> int:
    return int(re.sub(r"\D", "", indexed.text))
