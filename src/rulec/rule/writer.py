"""Expressions and steps as infix text. Each language differs only in the hooks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from rulec.rule.node import Node, branches, leads_with_minus, negated
from rulec.rule.operators import AND, ATOM, CHOICE, COMPARISON, OPERATORS, OR, PREFIX, SUM
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import Step

_WIDTH = 92
_BREAK = "\x1f"  # A space at which a long line may wrap. Names never hold it unescaped.
type Case = tuple[Node | None, list[str]]
"""A branch's condition, and its statement or the lines of its block."""


class Writer(ABC):
    @abstractmethod
    def leaf(self, node: Node) -> str: ...

    @abstractmethod
    def function_name(self, node: Node) -> str: ...

    @abstractmethod
    def variable(self, name: str) -> str: ...

    def converted(self, node: Node, kind: str) -> tuple[str, int]:
        """Text and precedence of a node used as a number (n) or a truth value (t)."""
        return self.written(node)

    def operand(self, node: Node, kind: str = "n", at_least: int = CHOICE) -> str:
        text, precedence = self.converted(node, kind)
        return text if precedence >= at_least else f"({_kept_whole(text)})"

    def expression(self, node: Node, kind: str = "n") -> str:
        return self.operand(node, kind).replace(_BREAK, " ")

    def symbol(self, op: str) -> str:
        return OPERATORS[op].symbol

    @staticmethod
    def spaced(texts: Iterable[str]) -> str:
        """With a space between them, at which a long line may wrap."""
        return _kept_whole(_BREAK.join(texts))

    @staticmethod
    def listed(texts: Iterable[str]) -> str:
        return _kept_whole(f",{_BREAK}".join(texts))

    def written(self, node: Node) -> tuple[str, int]:
        if not node.args:
            text = self.leaf(node)
            return text, PREFIX if text[0] in "-!" else ATOM
        if node.op in PIECEWISE:
            return self.table(node), ATOM
        operator = OPERATORS.get(node.op)
        if operator is None or not operator.symbol:
            kinds = operator.takes if operator else "n" * len(node.args)
            operands = ", ".join(map(self.operand, node.args, kinds, strict=False))
            return f"{self.function_name(node)}({_kept_whole(operands)})", ATOM
        level, kind = operator.precedence, operator.takes[0]
        if level == PREFIX:
            return self.symbol(node.op) + self.operand(node.args[0], kind, ATOM), level
        if level == CHOICE:
            test, yes, no = map(self.operand, node.args, "tnn", (OR, OR, CHOICE), strict=True)
            return f"{test} ? {yes} : {no}", level
        # Brackets that C compilers ask for: && inside ||, and ! or a comparison in a comparison.
        left = self.operand(node.args[0], kind, self._floor(level, node.args[0], level))
        right = self.operand(node.args[1], kind, self._floor(level, node.args[1], level + 1))
        space = _BREAK if level in (OR, AND, SUM) else " "
        return f"{left}{space}{self.symbol(node.op)} {right}", level

    def table(self, node: Node) -> str:
        operand, *numbers = map(self.operand, node.args)
        entries = map("{}: {}".format, numbers[::2], numbers[1::2], strict=True)
        return f"{node.op}({self.listed([operand, *entries])})"

    @staticmethod
    def _floor(level: int, operand: Node, usual: int) -> int:
        if level == COMPARISON:
            return ATOM if operand.op == "not" else level + 1
        return ATOM if level == OR and operand.op == "and" else usual

    def statement(self, step: Step, declaration: str = "") -> list[str]:
        """The step's lines. A declaration goes before the name, or on its own before a chain."""
        assign = f"{self.variable(step.name)} {'+=' if step.adds else '='}"
        if step.adds and leads_with_minus(step.value):
            step, assign = step._replace(value=negated(step.value)), f"{assign[:-2]}-="
        if step.guard is not None:
            return self.branched([(step.guard, [f"{assign} {self.operand(step.value)};"])], ())
        if not _is_block(step.value) and not (step.notes and step.value.op == "if"):
            return wrapped(f"{declaration}{assign} {self.operand(step.value)};")
        declared = [f"{declaration}{self.variable(step.name)};"] if declaration else []
        return declared + self._chain(assign, step.value, step.notes)

    def _chain(self, assign: str, root: Node, notes: Sequence[str] = ()) -> list[str]:
        def lines(value: Node) -> list[str]:
            is_nested = value.op == "if"
            return self._chain(assign, value) if is_nested else [f"{assign} {self.operand(value)};"]

        pairs, otherwise = branches(root)
        values: list[tuple[Node | None, Node]] = [*pairs, (None, otherwise)]
        return self.branched([(condition, lines(value)) for condition, value in values], notes)

    def branched(self, cases: list[Case], notes: Sequence[str]) -> list[str]:
        """An if / else-if chain. A last `else` has no condition."""
        lines = []
        for index, (condition, (first, *rest)) in enumerate(cases):
            test = "" if condition is None else f"if ({self.operand(condition, 't')}){_BREAK}"
            lines += wrapped(f"{'else ' * (index > 0)}{test}{'{' if rest else first}")
            lines[-1] += f"  {self.comment(notes[index])}" if index < len(notes) else ""
            lines += [*(f"    {line}" for line in (first, *rest)), "}"] * bool(rest)
        return lines

    def comment(self, text: str) -> str:
        return f"// {text}"


def _is_block(value: Node) -> bool:
    """A choice between two leaves stays on one line."""
    return value.op == "if" and any(outcome.args for outcome in value.args[1:])


def _kept_whole(text: str) -> str:
    return text if len(text) > 0.7 * _WIDTH else text.replace(_BREAK, " ")


def wrapped(line: str, width: int = _WIDTH) -> list[str]:
    first, *pieces = line.split(_BREAK)
    lines = [first]
    for piece in pieces:
        if len(lines[-1]) + len(piece) < width:
            lines[-1] += f" {piece}"
        else:
            lines.append(f"    {piece}")
    return lines
