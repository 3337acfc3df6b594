"""The algebraic simplifier: it collects like terms, cancels, and folds signs.

Unlike `simplify`, it may change the last bits of a value, and give one where there was none, as
x / x does at zero. Constants are added and multiplied as the decimals that they print as.
"""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from itertools import islice, product

from rulec.rule.node import (
    Node,
    apply,
    columns_in,
    const,
    joined,
    operands_of,
    replaced,
    size,
    walk,
)
from rulec.rule.operators import ORDERINGS
from rulec.rule.simplify import simplify

Monomial = frozenset[tuple[Node, int]]
"""Factors that are not arithmetic themselves, each with its power."""
type Polynomial = dict[Monomial, Fraction]

_ARITHMETIC = ("add", "sub", "mul", "div", "neg")
_MOST_MONOMIALS = 32  # Multiplying out more than this never shortens a rule.
_MOST_POWER = 16
_MOST_DIVISOR = 1000  # A coefficient such as a third is written as a division, up to this.
_MOST_TRIALS = 30  # Of parts of a tree, where the whole is refused. Each may be a parse.
_ONE: Monomial = frozenset()


@dataclass(frozen=True)
class Collector:
    """One way of writing sums of products."""

    keeps_ones: bool = False
    """Whether to write 1 * x, as some grammars must."""
    is_canonical: bool = False
    """Whether to put factors in the columns' order, with square(x) and pow(x, 3) for repeats."""
    wholes: Collection[Node] = ()
    """Expressions that are left as they are."""

    def __call__(self, node: Node) -> Node:
        """Multiplied out only where that is shorter."""
        if not node.args or node in self.wholes:
            return node
        node = node._replace(args=tuple(self._inside(node)))
        if node.op == "and":
            return _without_implied(node)
        if not self._is_arithmetic(node):
            return node
        with suppress(OverflowError):
            polynomials = (self.polynomial(node, expands) for expands in (False, True))
            return min([*(self.written(each, node) for each in polynomials), node], key=cost_of)
        return node

    def _inside(self, node: Node) -> Iterator[Node]:
        """A sum's or a product's own parts wait for the whole of it."""
        for arg in node.args:
            is_part = self._is_arithmetic(node) and self._is_arithmetic(arg)
            yield arg._replace(args=tuple(self._inside(arg))) if is_part else self(arg)

    def _is_arithmetic(self, node: Node) -> bool:
        return node not in self.wholes and (node.op in _ARITHMETIC or bool(self._power(node)))

    def _power(self, node: Node) -> int:
        if node.op == "pow" and node.args[1].op == "const":
            power = node.args[1].value
            return int(power) * self.is_canonical if power in range(2, _MOST_POWER) else 0
        return 2 * (node.op == "square" and self.is_canonical)

    def polynomial(self, node: Node, expands: bool) -> Polynomial:
        if node.op == "const":
            return {_ONE: Fraction(repr(node.value))} if node.value else {}
        if not self._is_arithmetic(node):
            return _factor(node)
        parts = [self.polynomial(arg, expands) for arg in node.args]
        if node.op in ("add", "sub", "neg"):
            return _sum(parts[0] if len(parts) == 2 else {}, parts[-1], node.op != "add")
        if power := self._power(node):
            return reduce(multiplied, [self._single(parts[0], node)] * power)
        left, right = parts
        if node.op == "div":
            if not right:
                return _factor(node)
            ((monomial, coefficient),) = self._single(right, node).items()
            right = {frozenset((factor, -n) for factor, n in monomial): 1 / coefficient}
        if not expands or len(left) * len(right) > _MOST_MONOMIALS:
            left, right = self._single(left, node), self._single(right, node)
        return multiplied(left, right)

    def _single(self, polynomial: Polynomial, source: Node) -> Polynomial:
        return polynomial if len(polynomial) < 2 else _factor(self.written(polynomial, source))

    def written(self, polynomial: Polynomial, source: Node) -> Node:
        """In the order of the `source`, but led by a term that needs no sign, if there is one."""
        terms = list(polynomial.items())
        if terms and terms[0][1] == -1 and terms[0][0] and not self.keeps_ones:
            terms.sort(key=lambda term: term[1] < 0)
        places = {node: place for place, node in enumerate(walk(source))}
        total = None
        for monomial, coefficient in terms:
            factors = sorted(monomial, key=lambda pair: (-_place(pair[0], places), pair))
            factors.sort(key=lambda pair: columns_in(pair[:1]) if self.is_canonical else [])
            term = self.term(abs(coefficient) if total else coefficient, factors)
            total = apply("add" if coefficient > 0 else "sub", total, term) if total else term
        return total or const(0)

    def term(self, coefficient: Fraction, factors: list[tuple[Node, int]]) -> Node:
        above = [node for factor, n in factors if n > 0 for node in self.raised(factor, n)]
        below = [node for factor, n in factors if n < 0 for node in self.raised(factor, -n)]
        divisor = coefficient.denominator // math.gcd(coefficient.denominator, 10**400)
        if factors and 1 < divisor <= _MOST_DIVISOR:
            coefficient, below = coefficient * divisor, [*below, const(divisor)]
        if abs(coefficient) != 1 or self.keeps_ones or not above:
            above.insert(0, const(float(coefficient)))
        elif coefficient < 0:
            above[0] = apply("neg", above[0])
        return joined("div", [joined("mul", above), *below])

    def raised(self, factor: Node, power: int) -> list[Node]:
        if power == 1 or not self.is_canonical:
            return [factor] * power
        return [apply("square", factor) if power == 2 else apply("pow", factor, const(power))]


def _place(factor: Node, places: dict[Node, int]) -> int:
    """A sum that has been rewritten stands where its first part did."""
    return max(places.get(node, -1) for node in walk(factor) if node.op != "const")


def _factor(node: Node) -> Polynomial:
    return {frozenset([(node, 1)]): Fraction(1)}


def _sum(left: Polynomial, right: Polynomial, subtracts: bool = False) -> Polynomial:
    total = dict(left)
    for monomial, coefficient in right.items():
        total[monomial] = total.get(monomial, 0) + (-coefficient if subtracts else coefficient)
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def multiplied(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for (first, a), (second, b) in product(left.items(), right.items()):
        powers = dict(first)
        for factor, power in second:
            powers[factor] = powers.get(factor, 0) + power
        total = _sum(total, {frozenset(pair for pair in powers.items() if pair[1]): a * b})
    return total


def _without_implied(conjunction: Node) -> Node:
    """Of x > 3 and x > 5, only the second."""

    def implies(test: Node, other: Node) -> bool:
        if test.op != other.op or test.op not in ORDERINGS:
            return False
        (left, bound), (other_left, other_bound) = test.args, other.args
        is_tighter = (bound.value > other_bound.value) == (test.op[0] == "g")
        return left == other_left and bound.op == other_bound.op == "const" and is_tighter

    tests = list(dict.fromkeys(operands_of("and", conjunction)))
    kept = [t for t in tests if not any(other != t and implies(other, t) for other in tests)]
    return joined("and", kept) if len(kept) < len(tests) else conjunction


def cost_of(root: Node) -> tuple[int, int]:
    return size(root), sum(node.op == "neg" or node.value < 0 for node in walk(root))


def _shorter_forms(node: Node) -> list[Node]:
    exact = simplify(node)
    collected = (Collector(keeps_ones)(exact) for keeps_ones in (False, True))
    forms = [exact, *(form for each in collected for form in (simplify(each), each))]
    return sorted(
        (form for form in dict.fromkeys(forms) if cost_of(form) < cost_of(node)), key=cost_of
    )


def tidied(root: Node, accepts: Callable[[Node], bool] = bool) -> Node:
    """The shortest form that is accepted, as a grammar's sentences are. Where no form of the whole
    is, its parts are tidied one at a time."""

    def trials() -> Iterator[Node]:
        parts = list(dict.fromkeys(walk(root)))[1:]
        for part in parts:
            for form in _shorter_forms(part):
                if (trial := replaced(root, part, form)) != root:
                    yield trial

    if not (forms := _shorter_forms(root)):
        return root
    if whole := next(filter(accepts, forms), None):
        return whole
    for trial in islice(trials(), _MOST_TRIALS):
        root = trial if accepts(trial) else root
    return root
