"""Tables whose values lie far from zero, such as time stamps and coordinates.

float32 cannot tell such values apart, and descent cannot part a slope from an intercept. So the
search runs on the table as measured from its middle, and the origins then go back into the rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from rulec.arrays import Floats
from rulec.rule.digits import shortest_near
from rulec.rule.node import Node, apply, const
from rulec.rule.operators import COMPARISON, OPERATORS
from rulec.rule.rule import Step
from rulec.table.dataset import Dataset

_SAMPLE_ROWS = 4096
_MOST_OFFSET = 100  # In spreads. Descent is damped by 1e-6, which stalls it at about 1,000.


def centre_and_spread(values: Floats) -> tuple[float, float]:
    """The median, and the median distance of the other values from it."""
    values = values[:_SAMPLE_ROWS]
    if not len(values := values[np.isfinite(values)]):
        return 0.0, 1.0
    centre = float(np.partition(values, len(values) // 2)[len(values) // 2])
    gaps = np.abs(values / 2 - centre / 2)
    return centre, 2 * float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def _origin(values: Floats) -> float:
    centre, spread = centre_and_spread(values)
    return shortest_near(centre, spread / 2) if abs(centre) > _MOST_OFFSET * spread else 0.0


def _exact(value: float) -> Decimal:
    """As it prints, so that sums of short numbers stay short."""
    return Decimal(repr(value))


def _moved(constant: Node, offset: Decimal) -> Node:
    return constant._replace(value=float(_exact(constant.value) + offset) + 0.0)


@dataclass(frozen=True)
class Origins:
    columns: dict[int, float]
    target: float

    @classmethod
    def of(cls, data: Dataset, may_move_target: bool = True) -> Origins | None:
        numeric = (c for c in data.usable if not data.signature.features[c].categories)
        columns = {c: origin for c in numeric if (origin := _origin(data.columns[c]))}
        target = _origin(data.target) if may_move_target and not data.n_classes else 0.0
        return cls(columns, target) if columns or target else None

    def centred(self, data: Dataset) -> Dataset:
        features, columns = list(data.signature.features), list(data.columns)
        for column, origin in self.columns.items():
            features[column] = replace(features[column], fill=features[column].fill - origin)
            columns[column] = columns[column] - origin
        fallback = data.signature.fallback - self.target
        signature = replace(data.signature, features=tuple(features), fallback=fallback)
        target = data.target - self.target if self.target else data.target
        return replace(data, signature=signature, columns=columns, target=target)

    def restored(self, tree: Node) -> Iterator[Node]:
        """Ways to write, for the table as it is, what the tree computes on the centred table.
        The most readable comes first. A grammar may hold any of them, or none."""
        for is_distributed in (False, True):
            for is_added in (False, True):
                restorer = _Restorer(self.columns, is_distributed, is_added)
                node, offset = restorer.split(tree)
                offset += _exact(self.target)
                yield restorer.joined(node, offset)
                if offset and not _absorbed(node, offset):
                    yield _prefixed(node, const(float(offset)))

    def restored_steps(self, steps: list[Step]) -> list[Step]:
        """Likewise for several statements, of which the last sets the answer."""
        columns = replace(self, target=0.0)
        steps = [step.mapped(lambda root: next(columns.restored(root))) for step in steps]
        return steps + [Step(steps[-1].name, const(self.target), adds=True)] * bool(self.target)


def _absorbed(node: Node, offset: Decimal) -> Node | None:
    """The node plus the offset, if that takes only a change to its constants."""
    match node.op, node.args:
        case "const", _:
            return _moved(node, offset)
        case "add" | "sub", (left, right):
            if moved := _absorbed(left, offset):
                return apply(node.op, moved, right)
            moved = _absorbed(right, offset if node.op == "add" else -offset)
            return moved and apply(node.op, left, moved)
        case "if", (test, yes, no):
            branches = _absorbed(yes, offset), _absorbed(no, offset)
            return (
                apply("if", test, branches[0], branches[1]) if branches[0] and branches[1] else None
            )
    return None


def _prefixed(node: Node, constant: Node) -> Node:
    """At the head of a sum, where it needs no brackets."""
    if node.op in ("add", "sub"):
        return apply(node.op, _prefixed(node.args[0], constant), node.args[1])
    return apply("add", constant, node)


@dataclass(frozen=True)
class _Restorer:
    origins: dict[int, float]
    is_distributed: bool
    """Whether 2 * (t - 5) becomes 2 * t, with the -10 left to a constant further out."""
    is_added: bool
    """Whether an origin that stays in place is written as t + -5."""

    def joined(self, node: Node, offset: Decimal) -> Node:
        if not offset:
            return node
        op, value = ("add", offset) if self.is_added else ("sub", -offset)
        op, value = ("add", offset) if offset > 0 and node.args else (op, value)
        return _absorbed(node, offset) or apply(op, node, const(float(value)))

    def split(self, node: Node) -> tuple[Node, Decimal]:
        """An expression of the real columns, and what has yet to be added to it."""
        if not node.args:
            return node, -_exact(self.origins.get(node.column, 0) if node.op == "feature" else 0)
        parts = list(map(self.split, node.args))
        bare = node._replace(args=tuple(part for part, _ in parts))
        offsets = [offset for _, offset in parts]
        factors = [arg for arg in node.args if arg.op == "const"]
        is_comparison = node.op in OPERATORS and OPERATORS[node.op].precedence == COMPARISON
        if node.op in ("add", "sub") and (
            self.is_distributed or factors or not any(a.args for a in node.args)
        ):
            return bare, offsets[0] + (offsets[1] if node.op == "add" else -offsets[1])
        if self.is_distributed and node.op == "mul" and factors:
            return bare, sum(offsets, Decimal()) * _exact(factors[0].value)
        if (
            self.is_distributed
            and node.op == "div"
            and node.args[1] in factors
            and factors[-1].value
        ):
            return bare, offsets[0] / _exact(factors[-1].value)
        # Moving every operand alike leaves a comparison as it is, and moves a least or greatest.
        is_extreme = self.is_distributed and node.op in ("min", "max", "clamp")
        common = (
            next(filter(None, offsets), Decimal()) if is_comparison or is_extreme else Decimal()
        )
        args = tuple(self.joined(part, offset - common) for part, offset in parts)
        return node._replace(args=args), common if is_extreme else Decimal()
