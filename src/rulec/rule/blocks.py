"""if / else around several statements, as the flat steps that a rule has."""

from collections.abc import Collection

from rulec.rule.node import Node, apply, named, walk
from rulec.rule.rule import Step


def _end_alike(yes: list[Step], no: list[Step]) -> bool:
    return bool(no) and (yes[-1].name, yes[-1].adds) == (no[-1].name, no[-1].adds)


def flattened(
    condition: Node, yes: list[Step], no: list[Step], known: Collection[str], spare_name: str
) -> list[Step]:
    """`known` are the names that already have a value. Another's first step needs no guard, since
    nothing reads it where its branch is not taken."""
    n_last = int(_end_alike(yes, no))
    inner = [
        (step, branch is yes) for branch in (yes, no) for step in branch[: len(branch) - n_last]
    ]
    seen, is_guarded = set(known), []
    for step, _ in inner:
        is_guarded.append(step.name in seen)
        seen.add(step.name)
    reads = {node.name for node in walk(condition) if node.op == "name"}
    changes = len(inner) + n_last > 1 and any(step.name in reads for step, _ in inner)
    steps = []
    if changes or (condition.args and sum(is_guarded) + n_last > 1):
        steps, condition = [Step(spare_name, condition)], named(spare_name)
    for (step, is_yes), needs_guard in zip(inner, is_guarded, strict=True):
        test = condition if is_yes else apply("not", condition)
        guard = test if step.guard is None else apply("and", test, step.guard)
        steps.append(step._replace(guard=guard) if needs_guard else step)
    if n_last:
        value = apply("if", condition, yes[-1].unguarded, no[-1].unguarded)
        steps.append(Step(no[-1].name, value, adds=no[-1].adds))
    return steps
