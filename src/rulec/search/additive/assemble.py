"""Weighted terms as a rule that a person can read."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from rulec.rule.decisions import by_scores
from rulec.rule.node import Node, apply, const, is_truth, label, named, size
from rulec.rule.rule import CLASS, SCORE, VALUE, Step, score_name
from rulec.rule.signature import Signature
from rulec.rule.simplify import simplify
from rulec.search.stats.digits import shortest_near


class Sum(NamedTuple):
    """One output, in the table's own units."""

    intercept: float
    terms: list[tuple[float, Node]]


class _Namer:
    """Gives a step of its own to each sub-expression that is used more than once."""

    def __init__(self, roots: Sequence[Node], taken: Collection[str]) -> None:
        self.uses: Counter[Node] = Counter()
        pending = list(roots)
        while pending:
            self.uses[node := pending.pop()] += 1
            pending += node.args if self.uses[node] == 1 else ()
        self.names = (name for n in range(1, 1 << 30) if (name := f"t{n}") not in taken)
        self.steps: list[Step] = []
        self.truths: set[Node] = set()
        self._named: dict[Node, Node] = {}

    def __call__(self, node: Node) -> Node:
        if node in self._named:
            return self._named[node]
        rebuilt = node._replace(args=tuple(map(self, node.args)))
        if (size(rebuilt) - 1) * (self.uses[node] - 1) < 2:
            return rebuilt
        self.steps.append(Step(next(self.names), rebuilt))
        self._named[node] = name = named(self.steps[-1].name)
        if is_truth(rebuilt) or (rebuilt.op == "mul" and all(map(self.is_truth, rebuilt.args))):
            self.truths.add(name)
        return name

    def is_truth(self, node: Node) -> bool:
        return is_truth(node) or node in self.truths


def _factors(node: Node) -> Iterator[Node]:
    if node.op == "mul":
        for arg in node.args:
            yield from _factors(arg)
    else:
        yield node


def _scaled(weight: float, factors: Sequence[Node]) -> Node:
    """weight * a * b / c, written from left to right so that it needs no brackets."""
    product = const(weight)
    for factor in factors:
        if factor.op == "div":
            dividend = reduce(_times, _factors(factor.args[0]), product)
            product = apply("div", dividend, factor.args[1])
        else:
            product = _times(product, factor)
    return simplify(product)


def _times(left: Node, right: Node) -> Node:
    return apply("mul", left, right)


def _total(parts: Sequence[tuple[float, list[Node]]]) -> Node:
    """A sum of products, with its constant first."""
    parts = sorted((part for part in parts if part[0]), key=lambda p: (bool(p[1]), p[0] == -1))
    total = _scaled(*parts[0]) if parts else const(0)
    for weight, factors in parts[1:]:
        total = apply("add" if weight > 0 else "sub", total, _scaled(abs(weight), factors))
    return total


def _statements(name: str, output: Sum, namer: _Namer) -> list[Step]:
    """The plain terms in one line, then an `if` for each condition that multiplies any."""
    groups: dict[Node | None, list[tuple[float, list[Node]]]] = {None: [(output.intercept, [])]}
    for weight, term in output.terms:
        factors = list(_factors(namer(term)))
        tests = [factor for factor in factors if namer.is_truth(factor)]
        guard = reduce(lambda left, right: apply("and", left, right), tests) if tests else None
        groups.setdefault(guard, []).append((weight, [f for f in factors if f not in tests]))
    return [Step(name, _total(parts), guard, guard is not None) for guard, parts in groups.items()]


def _namer(sums: Sequence[Sum], signature: Signature) -> _Namer:
    roots = [term for output in sums for _, term in output.terms]
    return _Namer(roots, {feature.name for feature in signature.features})


def steps_of(
    sums: Sequence[Sum], signature: Signature, last: Sequence[Step] = ()
) -> tuple[Step, ...]:
    """`sums` holds one output per class, or one for two classes or for regression, whose
    `last` steps turn the sum into its value."""
    namer, n_classes = _namer(sums, signature), len(signature.classes)
    names = map(score_name, range(n_classes)) if len(sums) > 1 else [SCORE if n_classes else VALUE]
    steps = [step for pair in zip(names, sums, strict=True) for step in _statements(*pair, namer)]
    return (*namer.steps, *steps, *([by_scores(n_classes)] if n_classes else last))


def terse_steps(sums: Sequence[Sum], signature: Signature) -> tuple[Step, ...] | None:
    """A classifier in which at most one score varies, as one comparison with no log odds."""
    sums = [Sum(0, []), *sums] if len(sums) == 1 else sums
    varying = [index for index, output in enumerate(sums) if output.terms]
    if len(varying) > 1:
        return None
    rival = max((i for i in range(len(sums)) if i not in varying), key=lambda i: sums[i].intercept)
    if not varying:
        return (Step(CLASS, label(rival)),)
    namer, (intercept, terms) = _namer(sums, signature), sums[varying[0]]
    unit = terms[0][0]

    def relative(value: float) -> float:
        return shortest_near(value / unit, abs(value / unit) * 5e-4)

    left = _total([(relative(weight), list(_factors(namer(term)))) for weight, term in terms])
    cut = relative(sums[rival].intercept - intercept)
    test = left if is_truth(left) and 0 < cut < 1 else apply("gt", left, const(cut))
    outcomes = label(varying[0]), label(rival)
    return (*namer.steps, Step(CLASS, apply("if", test, *outcomes[:: 1 if unit > 0 else -1])))
