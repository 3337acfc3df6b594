"""An int32 export's inputs and probabilities in C, and the statements of its wide form."""

import math

from rulec.codegen.expression import REALS
from rulec.codegen.fixed.integers import WideRule
from rulec.codegen.fixed.scales import BITS
from rulec.codegen.interface import IntegerRule, gap_codes, scaled
from rulec.codegen.program import RuleWriter
from rulec.codegen.templates import render
from rulec.errors import UnfitError
from rulec.rule.node import Node
from rulec.rule.operators import ATOM, PRODUCT
from rulec.rule.piecewise import CURVE
from rulec.rule.rule import Rule
from rulec.rule.simplify import without_unused


class IntegerWriter(RuleWriter):
    def __init__(self, integers: IntegerRule, rule: Rule, prefix: str) -> None:
        self.integers = integers
        super().__init__(rule, REALS["int32"], prefix)

    @property
    def missing_value(self) -> str:
        return f"{self.macro}_MISSING"

    def is_missing(self, value: str) -> str:
        return f"({value} == {self.missing_value})"

    def gap_literal(self, column: int, code: float) -> str | None:
        passed = gap_codes([code], self.integers.input_shifts.get(column, 0))
        return str(passed[0]) if passed else None

    def input_literal(self, column: int, value: float) -> str:
        return str(scaled(value, self.integers.input_shifts.get(column, 0)))

    def _fixed(self, stem: str) -> str:
        parameters, _, body = render("fixed.c", stem=stem, macro=self.macro, bits=BITS).partition(
            "\n"
        )
        is_long = "\n" in (body := body.rstrip())
        return self.helper(
            self.marked("APART", "int32_t") if is_long else "int32_t", stem, parameters, body
        )

    def softmax(self) -> tuple[str, str]:
        add, mul, exp2, div = map(self._fixed, ("add", "mul", "exp2", "div"))
        drop = self.integers.output_shift + 8  # From a score times log2(e) * 2**30 to 22 bits.
        if not 0 <= drop <= 62:
            raise UnfitError("its scores are too large or too small for probabilities")
        power = f"{mul}({add}(p[k], -top), {scaled(1 / math.log(2), 30)}, {drop})"
        return f"{exp2}({power} + {16 << 22})", f"{div}(p[k], total, 16)"


class WideWriter(IntegerWriter):
    def __init__(self, integers: WideRule, prefix: str) -> None:
        self.inner_shifts = integers.inner_shifts
        super().__init__(integers, without_unused(integers.rule), prefix)

    def written(self, node: Node) -> tuple[str, int]:
        if node.op == "call" and node.name == CURVE:
            operand, shift, *numbers = node.args
            return self.table_call(CURVE, operand, numbers, 3, self.leaf(shift)), ATOM
        if node.name != ">>":
            return super().written(node)
        value, bits = (self.operand(arg, at_least=PRODUCT) for arg in node.args)
        return f"({value} >> {bits})", ATOM

    def function_name(self, node: Node) -> str:
        if node.op != "call":
            return super().function_name(node)
        return node.name if node.name == "INT32_C" else self._fixed(node.name)

    def filled(self, value: str, column: int | None) -> str:
        if column is None:
            return value
        inner, outer = self.inner_shifts[column], self.integers.input_shifts[column]
        fill = scaled(self.rule.signature.features[column].fill, outer)
        helper = self._fixed("input" if inner >= outer else "fine_input")
        return f"{helper}({value}, {fill}, {abs(inner - outer)})"
