"""A formula as a textbook would write it."""

import math
from fractions import Fraction

from rulec.rule.algebra import Collector, Polynomial, cost_of, multiplied
from rulec.rule.node import Node, apply, const, joined, named, replaced, rewrite
from rulec.rule.simplify import simplify

PI = named("pi")
"""A factor like any other, until the formula is written."""
_MOST_DIVISOR, _MOST_POWER = 1000, 8
_EVEN, _ODD = ("cos", "square", "abs"), ("sin", "tan", "tanh", "asin", "atan")


class _Fractions(Collector):
    """Writes a product as one fraction, and takes out what a sum's terms have in common."""

    def written(self, polynomial: Polynomial, source: Node) -> Node:
        terms = sorted(polynomial.items(), key=lambda term: term[1] < 0)
        plain = super().written(dict(terms), source)
        if len(terms) < 2:
            return plain
        first, scale = terms[0]
        scale = scale if all(abs(each) == abs(scale) for _, each in terms) else Fraction(1)
        common = {
            factor: min((dict(monomial).get(factor, 0) for monomial, _ in terms), key=abs)
            for factor, power in first
            if all(dict(monomial).get(factor, 0) * power > 0 for monomial, _ in terms)
        }
        rest = {
            frozenset((f, n - common.get(f, 0)) for f, n in monomial if n != common.get(f)): c
            / scale
            for monomial, c in terms
        }
        whole = frozenset([*common.items(), (super().written(rest, source), 1)])
        return min(plain, super().written({whole: scale}, source), key=cost_of)

    def term(self, coefficient: Fraction, factors: list[tuple[Node, int]]) -> Node:
        if sum(abs(n) for factor, n in factors if factor.op == "sqrt") > 1:
            factors = self._under_one_root(factors)
        factors = sorted(factors, key=lambda pair: (pair[0] != PI, bool(pair[0].args)))
        above = [node for factor, n in factors if n > 0 for node in self.raised(factor, n)]
        below = [node for factor, n in factors if n < 0 for node in self.raised(factor, -n)]
        is_decimal = not 10**400 % coefficient.denominator and PI not in dict(factors)
        is_fraction = abs(coefficient.numerator) == 1 or not is_decimal
        if factors and is_fraction and 1 < coefficient.denominator <= _MOST_DIVISOR:
            below.insert(0, const(coefficient.denominator))
            coefficient *= coefficient.denominator
        if abs(coefficient) != 1 or not above:
            above.insert(0, const(float(coefficient)))
        elif coefficient < 0:
            above[0] = apply("neg", above[0])
        top = joined("mul", above)
        return apply("div", top, joined("mul", below)) if below else top

    def _under_one_root(self, factors: list[tuple[Node, int]]) -> list[tuple[Node, int]]:
        roots = [(factor.args[0], n) for factor, n in factors if factor.op == "sqrt"]
        side = 1 if any(n > 0 for _, n in roots) else -1
        inner = self(self.term(Fraction(1), [(radicand, side * n) for radicand, n in roots]))
        return [*(pair for pair in factors if pair[0].op != "sqrt"), (apply("sqrt", inner), side)]


_collected = _Fractions(is_canonical=True)


def _without_inner_sign(node: Node) -> Node:
    if node.op not in (*_EVEN, *_ODD):
        return node
    inner, opposite = _collected(node.args[0]), _collected(apply("neg", node.args[0]))
    if cost_of(opposite) >= cost_of(inner):
        return node
    flipped = apply(node.op, opposite)
    return flipped if node.op in _EVEN else apply("neg", flipped)


def _as_factors(node: Node) -> Node:
    """A whole or half power, as factors that can cancel or go below the line."""
    if node.op != "pow" or (exponent := simplify(node.args[1])).op != "const":
        return node
    base, halves = node.args[0], 2 * abs(exponent.value)
    if halves not in range(2 * _MOST_POWER):
        return apply("pow", base, exponent)
    power = joined(
        "mul", [const(1), *[base] * int(halves // 2), *[apply("sqrt", base)] * int(halves % 2)]
    )
    return power if exponent.value > 0 else apply("div", const(1), power)


def _cleared(node: Node) -> Node:
    """A sum over one denominator, and a root without the squares under it."""
    if node.op in ("add", "sub"):
        terms, below = _collected.polynomial(node, expands=False), dict[Node, int]()
        for factor, power in (pair for monomial in terms for pair in monomial):
            below[factor] = max(below.get(factor, 0), -power)
        divisor = _collected.term(Fraction(1), list(below.items()))
        whole = multiplied(
            terms, {frozenset(pair for pair in below.items() if pair[1]): Fraction(1)}
        )
        return apply("div", _collected(_collected.written(whole, node)), divisor)
    if node.op == "sqrt" and len(terms := _collected.polynomial(node.args[0], False)) == 1:
        ((monomial, scale),) = terms.items()
        odd = _collected.term(scale, [pair for pair in monomial if pair[1] % 2])
        even = [(factor, power // 2) for factor, power in monomial if not power % 2]
        return apply("mul", _collected.term(Fraction(1), even), apply("sqrt", odd))
    return node


def simplest_forms(root: Node) -> list[Node]:
    """Shortest first. They equal `root` but for rounding, where it is defined and where what is
    squared under a root is positive."""

    def finished(form: Node) -> Node:
        form = _collected(rewrite(_collected(form), _without_inner_sign))
        return replaced(_collected(simplify(form)), PI, const(math.pi))

    plain = _collected(rewrite(root, _as_factors))
    return sorted(map(finished, (plain, rewrite(plain, _cleared))), key=cost_of)
