"""A lowered rule's steps as affine values, with its layers found among them."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rulec.codegen.loops.affine import Affine, weighted_sum
from rulec.codegen.loops.answers import Answers
from rulec.codegen.loops.builder import Builder
from rulec.codegen.loops.inputs import Inputs
from rulec.codegen.loops.layers import MOST_UNITS, PlannedLayer, planned_layer
from rulec.codegen.loops.program import (
    DISTANCE,
    INVERSE,
    LINEAR,
    PICK,
    RECTIFIED,
    ROOT,
    Answer,
    Operation,
)
from rulec.errors import UnfitError
from rulec.rule.node import Node, is_truth, walk
from rulec.rule.operators import ORDERINGS
from rulec.rule.piecewise import CURVE, LOOKUP, PIECEWISE, entries_of
from rulec.rule.rule import CLASS, VALUE, Rule, Step

FUNCTIONS = {"sqrt": ROOT, "log2": "log"}
_LEAST_UNIT_WEIGHTS = 2  # A unit of one slot is a bend, which needs no sum.


def _unit(step: Step) -> tuple[str, Node]:
    """A step's activation, and what that is of."""
    match step.value:
        case Node("max", (total, Node("const", value=0))):
            return RECTIFIED, total
        case Node("abs", (total,)):
            return DISTANCE, total
    return LINEAR, step.value


def _is_unit(step: Step, outputs: Sequence[str]) -> bool:
    is_sum = _unit(step)[1].op in ("add", "sub", "mul", "neg", "div", "name")
    return is_sum and step.guard is None and not step.adds and step.name not in outputs


def _runs(steps: Sequence[Step], outputs: Sequence[str]) -> Iterator[list[Step]]:
    """Neighbours that could be one layer: units of one kind, of which none reads another."""
    run: list[Step] = []
    for step in steps:
        if run:
            names = {node.name for node in walk(step.value)} | {step.name}
            are_units = _is_unit(run[0], outputs) and _is_unit(step, outputs)
            is_alike = are_units and _unit(run[0])[0] == _unit(step)[0]
            if not (is_alike and len(run) < MOST_UNITS and names.isdisjoint(s.name for s in run)):
                yield run
                run = []
        run.append(step)
    yield from [run] * bool(run)


class Steps:
    def __init__(self, builder: Builder, inputs: Inputs, unit_bits: int) -> None:
        self.builder, self.inputs, self.unit_bits = builder, inputs, unit_bits
        self.variables: dict[str, Affine] = {}
        self.first_class = 0

    def answer(self, rule: Rule, answers: Answers) -> Answer:
        *steps, last = rule.steps
        outputs = [VALUE, CLASS, *rule.score_names]
        for run in _runs(steps, outputs):
            if not (_is_unit(run[0], outputs) and self._layer(run)):
                for step in run:
                    self._step(step)
        is_alone = last.guard is None and not last.adds
        match last.value:
            case Node("clamp", (total, Node("const") as low, Node("const") as high)) if (
                is_alone and low.value < high.value
            ):
                return answers.value(self.value(total), (low.value, high.value))
            case Node("argmax") if is_alone:
                return answers.highest([self.variables[name] for name in rule.score_names])
            case Node("if", (Node(op, (a, b)), Node("label") as yes, Node("label") as no)) if (
                is_alone and op in ORDERINGS
            ):
                cut = b.value if b.op == "const" else 0
                left = self.value(a) - (0 if b.op == "const" else self.value(b))
                outcomes = (int(no.value), int(yes.value))[:: 1 if op in ("gt", "ge") else -1]
                if len(left.weights) > 1 or rule.score_names:
                    return answers.one_of_two(left, cut, op in ("ge", "lt"), outcomes)
        self._step(last)
        if last.name == CLASS:
            return Answer(outcomes=(self.first_class,))
        return answers.value(self.variables[VALUE], None)

    def _layer(self, run: list[Step]) -> bool:
        """Whether they were made one. Sums that are not activated can stay affine for nothing,
        unless they are of an earlier layer."""
        builder, activation = self.builder, _unit(run[0])[0]
        if activation == LINEAR and not any(isinstance(s, PlannedLayer) for s, _ in builder.code):
            return False
        sums = [self.value(_unit(step)[1]) for step in run]
        layer = planned_layer(sums, activation, builder.slots, self.unit_bits)
        if not layer or max(len(each.weights) for each in sums) < _LEAST_UNIT_WEIGHTS:
            return False
        self.variables.update(zip((s.name for s in run), builder.add_layer(layer), strict=True))
        return True

    def _step(self, step: Step) -> None:
        guard = Affine(1) if step.guard is None else self.truth(step.guard)
        if step.name == CLASS:
            self._pick(step.value, guard)
        elif step.guard is None and not step.adds:
            self.variables[step.name] = self.value(step.value)
        else:
            before = self.variables[step.name]
            change = self.value(step.value) - (0 if step.adds else before)
            self.variables[step.name] = before + self.builder.product(guard, change)

    def _pick(self, node: Node, guard: Affine) -> None:
        """The last class to be picked is the answer, so an `else` needs no test."""
        if node.op == "argmax":
            raise UnfitError("its highest score is not its last word")
        if len(guard.weights) > 1 or (guard.weights and guard.offset):
            guard = self.builder.is_positive(guard - 0.5)  # In one slot, which is zero if false.
        if node.op == "if":
            self._pick(node.args[2], guard)
            self._pick(node.args[1], self.builder.product(guard, self.truth(node.args[0])))
        elif guard.weights:
            self.builder.emit(Operation(PICK, next(iter(guard.weights)), int(node.value)))
        elif guard.offset:
            self.builder.code[:] = (each for each in self.builder.code if each[0][0] != PICK)
            self.first_class = int(node.value)

    def truth(self, node: Node) -> Affine:
        value = self.value(node)
        return value if is_truth(node) else -self.builder.is_zero(value) + 1

    def value(self, node: Node) -> Affine:
        builder, args = self.builder, node.args
        match node.op:
            case "const" | "category":
                return Affine(node.value)
            case "name":
                return self.variables[node.name]
            case "feature":
                return self.inputs.value(node.column)
            case "missing":
                return self.inputs.is_missing(node.column)
            case "add" | "sub":
                return self._sum(node)
            case "not":
                return -self.truth(args[0]) + 1
            case "and":
                return builder.product(*map(self.truth, args))
            case "or":
                a, b = map(self.truth, args)
                return a + b - builder.product(a, b)
            case "if":
                test, yes, no = self.truth(args[0]), *map(self.value, args[1:])
                return no + builder.product(test, yes - no)
            case "clamp" if (read := self._clamped_read(node)) is not None:
                return read
        if node.op in PIECEWISE:
            return self._table(node)
        return self._arithmetic(node.op, *map(self.value, args))

    def _sum(self, node: Node) -> Affine:
        signed = []
        while node.op in ("add", "sub"):
            signed.append((node.args[1], 1 if node.op == "add" else -1))
            node = node.args[0]
        return weighted_sum((self.value(part), sign) for part, sign in [(node, 1), *signed[::-1]])

    def _arithmetic(
        self, op: str, a: Affine, b: Affine = Affine(0), c: Affine = Affine(0)
    ) -> Affine:
        builder = self.builder
        match op:
            case "neg":
                return -a
            case "mul":
                return builder.product(a, b)
            case "div" if not b.weights and b.offset:
                return a * (1 / b.offset)
            case "div":
                sign = -1 if builder.bounds(b)[1] < 0 else 1
                return builder.product(a, builder.function(INVERSE, b * sign)) * sign
            case "max":
                return b + builder.at_least(a - b, 0)
            case "min":
                return b + builder.at_most(a - b, 0)
            case "abs":
                return self._absolute(a)
            case "clamp" if builder.bounds(c - b)[0] >= 0:
                return self._arithmetic("min", self._arithmetic("max", a, b), c)
            case "gt" | "ge" | "lt" | "le":
                return builder.is_positive(a - b if op[0] == "g" else b - a, op[1] == "e")
            case "eq":
                return builder.is_zero(a - b)
            case "ne":
                return -builder.is_zero(a - b) + 1
            case "sqrt" | "log2":
                return builder.function(FUNCTIONS[op], a)
        raise UnfitError(f"{op} has no form in 16 bits")

    def _held(self, value: Affine) -> Affine:
        """In one slot, for all that is then made of it."""
        if not value.weights:
            return value
        slot, unit, offset = self.builder.single(value)
        return Affine(offset, {slot: unit})

    def _absolute(self, value: Affine) -> Affine:
        value = self._held(value)
        return self.builder.at_least(value, 0) * 2 - value

    def _clamped_read(self, node: Node) -> Affine | None:
        operand, low, high = node.args
        if not (line := _line(operand)) or low.op != "const" or high.op != "const":
            return None
        column, slope, level = line
        least, most = sorted((end.value - level) / slope for end in (low, high))
        read = self.inputs.clamped(column, least, most) if low.value < high.value else None
        return read and read * slope + (low.value + high.value) / 2

    def _table(self, node: Node) -> Affine:
        builder, entries = self.builder, entries_of(node)
        operand = self._held(self.value(node.args[0]))
        if node.op == LOOKUP:
            return sum((builder.is_zero(operand - k) * v for k, v in entries if v), Affine(0))
        entries = [(entries[0][0], 0.0)] * (node.op != CURVE) + entries
        total, slope = Affine(entries[0][1]), 0.0
        for (knot, value), (end, after) in pairwise([*entries, (math.inf, entries[-1][1])]):
            if node.op != CURVE or end == knot:
                if after != value:
                    total += builder.is_positive(operand - end, True) * (after - value)
            elif (change := (after - value) / (end - knot) - slope) != 0:
                total += builder.at_least(operand - knot, 0) * change
                slope += change
        return total


def _line(node: Node) -> tuple[int, float, float] | None:
    """The column, slope and level of a straight line in one column."""
    match node:
        case Node("feature"):
            return node.column, 1, 0
        case Node("mul", (Node("const") as number, other)):
            return _line(node._replace(args=(other, number)))
        case Node("add" | "sub" | "mul" | "div" as op, (left, Node("const", value=number))) if (
            number and (line := _line(left))
        ):
            column, slope, level = line
            if op in ("add", "sub"):
                return column, slope, level + (number if op == "add" else -number)
            factor = number if op == "mul" else 1 / number
            return (column, slope * factor, level * factor) if slope * factor else None
    return None
