"""Between a rule as it is written, on a log's channels, and as it is run, on window features."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rulec.errors import RulecError
from rulec.limits import MAX_FEATURE_NODES
from rulec.rule.lexer import STRIDE_MARK
from rulec.rule.node import Node, apply, const, feature, rewrite, size, walk
from rulec.rule.rule import Function, Rule, Step
from rulec.rule.signature import Feature, Signature
from rulec.rule.text import TextWriter
from rulec.rule.window_operators import SCALED, WINDOW_OPERATORS, can_be_scaled, is_reduction


def with_measures(signature: Signature, measures: Sequence[Node]) -> Signature:
    writer = TextWriter(signature.source)
    features = (Feature(writer.expression(node), measure=node) for node in measures)
    return replace(signature, features=tuple(features))


def with_stride(signature: Signature, stride: int) -> Signature:
    window = signature.window
    assert window
    if not stride or window.hop % stride:
        raise RulecError(f"to take one sample in {stride}, the hop must be a multiple of that")
    return replace(signature, window=replace(window, stride=stride))


def with_stride_of(text: str, signature: Signature) -> Signature:
    """As a comment in the rule gives it."""
    found = re.search(rf"(?m)^\s*{STRIDE_MARK} ([0-9]{{1,9}})", text)
    return with_stride(signature, int(found[1]) if found else 1)


def scaled(node: Node, low: float, high: float) -> Node:
    """From -1 at `low` to 1 at `high`, and level beyond them."""
    if can_be_scaled(node):
        return apply(SCALED, node, const(low), const(high))
    if not low < high:
        raise RulecError(f"{SCALED} needs its low end below its high end")
    middle, reach = (float(f"{each / 2:.12g}") for each in (high + low, high - low))
    distance = apply("sub", node, const(middle)) if middle else node
    return apply("clamp", apply("div", distance, const(reach)), const(-1), const(1))


def reduction_in(node: Node) -> Node:
    """Without its scale or its root."""
    return reduction_in(node.args[0]) if node.op in (SCALED, "sqrt") else node


def is_signal(node: Node) -> bool:
    """Whether it has a value for each sample, and not one for the window."""
    if is_reduction(node):
        return False
    is_own = node.op in ("feature", "missing") or node.op in WINDOW_OPERATORS
    return is_own or any(map(is_signal, node.args))


def spelled_out(root: Node, names: Mapping[str, Node], functions: Mapping[str, Function]) -> Node:
    """With named values and the user's functions written in place."""

    def inlined(node: Node) -> Node:
        if node.op == "call":
            function = functions[node.name]
            given = dict(zip(function.parameters, node.args, strict=True))
            node = spelled_out(function.body, given, functions)
        elif node.op == "name":
            node = names.get(node.name, node)
        if size(node) > MAX_FEATURE_NODES:
            raise RulecError(f"a window feature may have at most {MAX_FEATURE_NODES} nodes")
        return node

    return rewrite(root, inlined)


def with_calls_spelled_out(root: Node, functions: Mapping[str, Function]) -> Node:
    return rewrite(root, lambda n: spelled_out(n, {}, functions) if n.op == "call" else n)


class Lifter:
    """Replaces each reduction by a column of its own."""

    def __init__(self) -> None:
        self.names: dict[str, Node] = {}
        self.columns: dict[Node, int] = {}

    def __call__(self, node: Node) -> Node:
        if not is_reduction(node):
            return node._replace(args=tuple(map(self, node.args)))
        node = spelled_out(node, self.names, {})
        if node.op == SCALED and not can_be_scaled(node.args[0]):
            if any(end.op != "const" for end in node.args[1:]):
                raise RulecError(f"{SCALED} takes its two ends as numbers")
            if is_signal(node.args[0]):
                raise RulecError(f"{SCALED} takes a reduction, such as mean(...), not a signal")
            return self(scaled(node.args[0], node.args[1].value, node.args[2].value))
        return feature(self.columns.setdefault(node, len(self.columns)))


def lifted(rule: Rule, signature: Signature) -> Rule:
    """From a rule on `signature.source`. Functions, and steps that name a signal, are
    written in where they are read."""
    lift, signals, steps = Lifter(), set[str](), list[Step]()
    functions = {function.name: function for function in rule.functions}
    rule = rule.mapped(lambda root: with_calls_spelled_out(root, functions))

    def reads_signal(node: Node) -> bool:
        if node.op == "name" or is_reduction(node):
            return node.name in signals
        return is_signal(node._replace(args=())) or any(map(reads_signal, node.args))

    for step in rule.steps:
        is_plain = step.guard is None and not step.adds
        if not any(map(reads_signal, step.expressions)):
            steps.append(step.mapped(lift))
            signals.discard(step.name)
        elif is_plain and step is not rule.steps[-1]:
            signals.add(step.name)
        else:
            raise RulecError(
                "a signal has a value for each sample, so the answer can only read it through a "
                "reduction, such as mean(...) or deviation(...)"
            )
        is_known = step.name in signals or _is_small(step.value, lift.names)
        if is_plain and is_known:
            lift.names[step.name] = spelled_out(step.value, lift.names, {})
        else:
            lift.names.pop(step.name, None)
    assert signature.window
    window = replace(signature.window, columns=rule.signature.features)
    signature = replace(signature, window=window, fallback=rule.signature.fallback)
    if lift.columns:
        signature = with_measures(signature, list(lift.columns))
    return Rule(signature, tuple(steps))


def _is_small(root: Node, names: Mapping[str, Node]) -> bool:
    """Whether a reduction could hold it. One that reads a changing name could not."""
    read = [names.get(node.name) for node in walk(root) if node.op == "name"]
    if None in read:
        return False
    return size(root) + sum(map(size, filter(None, read))) <= MAX_FEATURE_NODES
