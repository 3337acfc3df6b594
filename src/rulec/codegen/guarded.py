"""A rule in C that -ffast-math cannot change.

Such flags let a compiler regroup arithmetic and assume that nothing is NaN, and the pragmas that
should undo them do not, in gcc 12 or in clang. So every operation goes through volatile variables,
and NaN is recognised by its bits.
"""

from dataclasses import replace

from rulec.codegen.expression import Real
from rulec.codegen.fixed.lowering import definition
from rulec.codegen.program import RuleWriter
from rulec.rule.node import Node, apply, named
from rulec.rule.operators import ATOM, COMPARISON, OPERATORS, PRODUCT, SUM
from rulec.rule.rule import Function, Rule


class GuardedWriter(RuleWriter):
    def __init__(self, rule: Rule, real: Real, prefix: str) -> None:
        steps = (
            step._replace(value=apply("add", named(step.name), step.value), adds=False)
            if step.adds
            else step
            for step in rule.steps
        )
        super().__init__(replace(rule, steps=tuple(steps)), real, prefix)

    def written(self, node: Node) -> tuple[str, int]:
        operator = OPERATORS.get(node.op)
        if not operator or operator.precedence not in (SUM, PRODUCT, COMPARISON):
            return super().written(node)
        return self.infix(node.op, *map(self.operand, node.args)), ATOM

    def infix(self, op: str, a: str, b: str) -> str:
        operator, real = OPERATORS[op], self.real.name
        if not operator.gives_truth:
            kind, body = (
                real,
                f"    volatile {real} left = a;\n    volatile {real} right = b;\n"
                f"    volatile {real} result = left {operator.symbol} right;\n    return result;",
            )
        else:
            is_nan = self._is_nan()
            unordered = f"{is_nan}(a) || {is_nan}(b)"
            kind, body = "int", f"return ({unordered}) ? {int(op == 'ne')} : (int)({operator.c});"
        return f"{self.helper(kind, op, f'{real} a, {real} b', body)}({a}, {b})"

    def _is_nan(self) -> str:
        body = (
            "    volatile union { float real; uint32_t bits; } number;\n"
            "    number.real = (float)a;\n"
            "    return (number.bits & UINT32_C(0x7FFFFFFF)) > UINT32_C(0x7F800000);"
        )
        return self.helper("int", "is_nan", f"{self.real.name} a", body)

    def function_name(self, node: Node) -> str:
        """A library call is guarded too, or clang would work out log(-1) and assume it away."""
        name = super().function_name(node)
        if name.startswith(f"{self.prefix}_"):
            return name
        real, letters = self.real.name, "ab"[: len(node.args)]
        copies = "".join(f"    volatile {real} {letter}_copy = {letter};\n" for letter in letters)
        operands = ", ".join(f"{letter}_copy" for letter in letters)
        body = f"{copies}    volatile {real} result = {name}({operands});\n    return result;"
        return self.helper(real, node.op, ", ".join(f"{real} {letter}" for letter in letters), body)

    def is_finite(self, value: str) -> str:
        return f"!{self._is_nan()}({self.infix('sub', value, value)})"

    def is_true(self, number: str, precedence: int) -> tuple[str, int]:
        return self.infix("ne", number, self.real.literal(0)), ATOM

    def definition_of(self, node: Node) -> Function | None:
        """An operator of numbers is spelled out, so that the operations inside it are guarded."""
        operator = OPERATORS.get(node.op)
        return (
            definition(node.op)
            if operator and "t" not in operator.types
            else super().definition_of(node)
        )

    def gap_helper(self) -> str:
        """A NAN in the source would be undefined, so the gap is made at run time."""
        real = self.real.name
        body = f"return {self.infix('eq', 'a', 'code')} ? {self.infix('div', '0', '0')} : a;"
        return self.helper(real, "unless_gap", f"{real} a, {real} code", body)
