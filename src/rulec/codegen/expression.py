"""Expressions as C, with the helper functions they need."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rulec.codegen.names import LIBM, Names, comment_text
from rulec.codegen.templates import render
from rulec.errors import UnfitError
from rulec.rule.node import Node, is_truth
from rulec.rule.operators import ATOM, COMPARISON, OPERATORS, PREFIX, SUM
from rulec.rule.rule import Function
from rulec.rule.writer import Case, Writer, wrapped

_LIBM_CALL = re.compile(rf"\b({'|'.join(LIBM)})\(")


@dataclass(frozen=True)
class Real:
    """A numeric type, and how its library functions are named."""

    name: str
    suffix: str
    library_name: Callable[[str], str]

    def literal(self, value: float) -> str:
        if self.name == "int32_t":
            return str(int(value))
        if not self.suffix:
            return repr(float(value))
        with np.errstate(over="ignore"):
            narrow = np.float32(value)
        if not np.isfinite(narrow) or (value and abs(narrow) < np.finfo(np.float32).tiny):
            raise UnfitError(f"the number {value} does not fit a float")
        return f"{narrow!s}{self.suffix}"

    def calls(self, c: str) -> str:
        return _LIBM_CALL.sub(lambda call: f"{self.library_name(call[1])}(", c)


REALS = {
    "double": Real("double", "", lambda name: name),
    "float": Real("float", "f", lambda name: f"{name}f"),
    "int32": Real("int32_t", "", lambda name: name),
}


class CWriter(Writer):
    """Writes operators and calls. A subclass says what the table's leaves are."""

    def __init__(
        self, real: Real, prefix: str, functions: Sequence[Function], names: Names
    ) -> None:
        self.real, self.prefix, self.names = real, prefix, names
        self.functions = {function.name: function for function in functions}
        self.variables: dict[str, str] = {}
        self.declarations: list[str] = []
        self.definitions: list[str] = []
        self.has_tables = False
        self.marks: set[str] = set()
        self._helpers: dict[tuple[str, str], str] = {}

    def leaf(self, node: Node) -> str:
        return self.variable(node.name) if node.op == "name" else self.real.literal(node.value)

    def variable(self, name: str) -> str:
        return self.variables[name]

    def comment(self, text: str) -> str:
        return f"/* {comment_text(text)} */"

    def branched(self, cases: list[Case], notes: Sequence[str]) -> list[str]:
        lines = []
        for index, (condition, block) in enumerate(cases):
            test = "" if condition is None else f"if ({self.operand(condition, 't')}) "
            note = f" {self.comment(notes[index])}" if index < len(notes) else ""
            lines += wrapped(f"{'} else ' * (index > 0)}{test}{{{note}")
            lines += (f"    {line}" for statement in block for line in wrapped(statement))
        return [*lines, "}"]

    def converted(self, node: Node, kind: str) -> tuple[str, int]:
        text, precedence = self.written(node)
        if kind == "t" and not is_truth(node):
            return self.is_true(text, precedence)
        if kind == "n" and is_truth(node):
            return f"({self.real.name}){text if precedence == ATOM else f'({text})'}", PREFIX
        return text, precedence

    def is_true(self, number: str, precedence: int) -> tuple[str, int]:
        number = number if precedence >= SUM else f"({number})"
        return self.infix("ne", number, self.real.literal(0)), COMPARISON

    def infix(self, op: str, a: str, b: str) -> str:
        """Of operands that need no brackets."""
        return f"{a} {OPERATORS[op].symbol} {b}"

    def table(self, node: Node) -> str:
        return self.table_call(node.op, node.args[0], node.args[1:], 2)

    def table_call(
        self, kind: str, operand: Node, numbers: Sequence[Node], width: int, *extra: str
    ) -> str:
        """A call of a function that holds the table as a constant array, and searches it."""
        real, cells = self.real.name, list(map(self.leaf, numbers))
        macro, self.has_tables = self.prefix.upper(), True
        template = render("piecewise.c", kind=kind, real=real, op=self.infix, macro=macro)
        parameters, _, body = template.partition("\n")
        search = self.helper(real, kind, parameters, body.rstrip())
        rows = [", ".join(cells[first : first + width]) for first in range(0, len(cells), width)]
        lines = [
            f"    static const {real} table[{len(rows)}][{width}] {macro}_IN_FLASH = {{",
            *(f"        {{{row}}}," for row in rows),
            "    };",
            f"    return {search}({', '.join(['a', 'table', str(len(rows)), *extra])});",
        ]
        text = self.expression(operand)
        stem = f"{kind} of {text if text.isidentifier() else 'term'}"
        return f"{self.helper(real, stem, f'{real} a', chr(10).join(lines))}({text})"

    def definition_of(self, node: Node) -> Function | None:
        """None for an operator that is written as its row of the table has it."""
        return self.functions.get(node.name)

    def function_name(self, node: Node) -> str:
        operator = OPERATORS.get(node.op)
        if operator and (call := re.fullmatch(r"(\w+)\(a(, b)?\)", operator.c)):
            return self.real.library_name(call[1])
        if (node.op, node.name) not in self._helpers:
            self._helpers[node.op, node.name] = self._define(node)
        return self._helpers[node.op, node.name]

    def _define(self, node: Node) -> str:
        types = {"n": self.real.name, "t": "int"}
        if not (function := self.definition_of(node)):
            operator = OPERATORS[node.op]
            parameters = [
                f"{types[kind]} {name}" for kind, name in zip(operator.takes, "abc", strict=False)
            ]
            result, body = types[operator.types[-1]], self.real.calls(operator.c)
        else:
            outer = self.variables
            self.variables = dict(zip(function.parameters, "abcdefgh", strict=False))
            parameters = [f"{self.real.name} {name}" for name in self.variables.values()]
            result, body = self.real.name, self.expression(function.body)
            self.variables = outer
        unused = [p[-1] for p in parameters if not re.search(rf"\b{p[-1]}\b", body)]
        return self.helper(
            result, node.name or node.op, ", ".join(parameters),
            "".join(f"(void){letter}; " for letter in unused) + f"return {body};",
        )  # fmt: skip

    def marked(self, mark: str, result: str) -> str:
        """A helper's type, with whether a compiler must inline it or keep it APART."""
        self.marks.add(mark)
        return f"{self.prefix.upper()}_{mark} {result}"

    def helper(self, result: str, stem: str, parameters: str, body: str) -> str:
        """Define a function, unless it already is, and return its name."""
        if (stem, body) in self._helpers:
            return self._helpers[stem, body]
        name = self._helpers[stem, body] = self.names.new(stem, f"{self.prefix}_")
        body = body if "\n" in body else f"    {body}"
        self.definitions.append(f"{result} {name}({parameters})\n{{\n{body}\n}}")
        return name
