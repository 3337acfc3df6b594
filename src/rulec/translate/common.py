"""What the translations that run have in common."""

from itertools import pairwise

from rulec.codegen.fixed.lowering import definition
from rulec.errors import RulecError
from rulec.rule.digits import decimal_sum
from rulec.rule.interval import ANY_INPUT, bounds
from rulec.rule.node import Node, apply, chain, const, is_truth, walk
from rulec.rule.operators import COMPARISON
from rulec.rule.piecewise import CURVE, LOOKUP, entries_of, levels_of
from rulec.rule.rule import Function, Rule
from rulec.rule.writer import Writer


class Translator(Writer):
    """Categories are text there, where the rule itself has codes."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.features = rule, rule.signature.features
        self.functions = {function.name: function for function in rule.functions}
        for node in (None, *rule.nodes()):
            for arg in node.args if node else [step.value for step in rule.steps]:
                is_named = node and (node.op == LOOKUP or node.args[-1].op == "category")
                if arg.op == "feature" and self.features[arg.column].categories and not is_named:
                    name = self.features[arg.column].name
                    raise RulecError(f"the rule does arithmetic on the code of {name}, a category")

    def category(self, node: Node) -> str:
        return self.features[node.column].categories[int(node.value)]

    def definition_of(self, node: Node) -> Function:
        """The user's function, or an operator's row of the table in the rule language."""
        return self.functions[node.name] if node.op == "call" else definition(node.op)

    def converted(self, node: Node, kind: str) -> tuple[str, int]:
        if kind == "t" and not is_truth(node):
            return self.written(Node("ne", (node, Node("const"))))[0], COMPARISON
        return self.written(node)

    def is_clear_of_zero(self, node: Node) -> bool:
        """Whether it is above zero for any input, or below."""
        leaves = (leaf for leaf in walk(node) if leaf.op in ("feature", "name"))
        low, high = bounds(node, dict.fromkeys(leaves, ANY_INPUT), self.rule.functions)
        return low > 0 or high < 0


def as_branches(table: Node, operand: Node) -> Node:
    keys, values = table.args[1::2], list(table.args[2::2])
    if table.op == CURVE:
        for index, ((left, start), (right, end)) in enumerate(pairwise(entries_of(table))):
            share = apply(
                "div", apply("sub", operand, const(left)), const(decimal_sum([right, -left]))
            )
            rise = apply(
                "add", const(start), apply("mul", share, const(decimal_sum([end, -start])))
            )
            values[index] = rise if left < right else const(end)
    tests = (apply("eq" if table.op == LOOKUP else "ge", operand, key) for key in keys)
    pairs = list(dict(zip(tests, values, strict=True)).items())
    return chain(pairs if table.op == LOOKUP else pairs[::-1], const(levels_of(table)[0]))
