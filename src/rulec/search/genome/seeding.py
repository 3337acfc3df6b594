"""A user's rule as the starting point of a search."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rulec.errors import RulecError
from rulec.grammar.derivation import derivations
from rulec.native.kernel import Genomes, Kernel
from rulec.rule.decisions import by_nearest, written_numbers
from rulec.rule.node import Node, apply, branches, const, label, rewrite, walk
from rulec.rule.piecewise import CURVE, LOOKUP, PIECEWISE
from rulec.rule.rule import CLASS, SCORE, VALUE, Rule
from rulec.rule.simplify import inlined

_MOST_HINTS = 100


def expressions_in(rule: Rule) -> list[Node]:
    """The rule's sub-expressions that could be terms of a sum."""
    nodes = (node for root in inlined(rule, expand_calls=True).values() for node in walk(root))
    nodes = (each for node in nodes for each in (_pieces(node) if node.op in PIECEWISE else [node]))
    parts = (node for node in dict.fromkeys(nodes) if node.op not in ("const", "category"))
    usable = (
        p for p in parts if all(node.op not in ("label", "argmax", *PIECEWISE) for node in walk(p))
    )
    return list(usable)[::-1][:_MOST_HINTS]


def _pieces(table: Node) -> list[Node]:
    """Terms that add up to the table."""
    operand, keys = table.args[0], table.args[1::2]
    if table.op != CURVE:
        return [apply("eq" if table.op == LOOKUP else "gt", operand, key) for key in keys]
    bends = [apply("max", operand, key) for key in dict.fromkeys(keys)]
    return bends + [
        apply("gt", operand, key) for key, following in pairwise(keys) if key == following
    ]


def numbers_in(rule: Rule) -> list[float]:
    """The class numbers of a rule that picks the class nearest to `value`, else nothing."""
    pairs, last = branches(rule.steps[-1].value)
    order = [node.value for node in [*(outcome for _, outcome in pairs), last]]
    ranks = [float(rank) for rank in np.argsort(order)]
    numberings = (written_numbers(rule.signature), ranks) if rule.signature.classes else ()
    return next(
        (
            each
            for each in numberings
            if len(order) == len(rule.signature.classes) and by_nearest(each) == rule.steps[-1]
        ),
        [],
    )


def sentence_genome(tree: Node, kernel: Kernel, length: int) -> Genomes | None:
    """A genome that maps to the tree, if the tree is a sentence of the kernel's grammar."""

    def rounded(root: Node | None) -> Node | None:
        @np.errstate(over="ignore")
        def narrow(node: Node) -> Node:
            return const(float(f"{np.float32(node.value):.5g}")) if node.op == "const" else node

        return root and rewrite(root, narrow)

    for choices in derivations(tree, kernel.tables.grammar):
        if len(choices) <= length:
            codons = np.resize([choice.alternative for choice in choices], (1, length))
            values = [np.nan if choice.constant is None else choice.constant for choice in choices]
            with np.errstate(over="ignore"):
                genome = Genomes(
                    codons.astype(np.uint16), np.resize(values, (1, length)).astype("f4")
                )
            if rounded(kernel.decode(genome)[0]) == rounded(tree):
                return genome
    return None


def _unsigned(node: Node) -> Node:
    """For a grammar with no minus sign, whose rule has gained one in being simplified."""
    if node.op == "const" and node.value < 0:
        return apply("sub", const(0), const(-node.value))
    return apply("sub", const(0), *node.args) if node.op == "neg" else node


def genome_of(rule: Rule, kernel: Kernel, length: int, numbers: Sequence[float]) -> Genomes:
    values = inlined(rule, expand_calls=False)
    trees = [values[name] for name in (VALUE, SCORE, CLASS) if name in values]
    answer = trees[-1]
    if answer.op == "clamp":  # The bound that classic puts on a sentence.
        trees.append(answer.args[0])
    if numbers:
        trees.append(
            rewrite(answer, lambda n: const(numbers[int(n.value)]) if n.op == "label" else n)
        )
    if answer.args[1:] == (label(1), label(0)):  # The sign or truth of a bare expression.
        trees += [
            answer.args[0],
            *answer.args[0].args[:1] * (answer.args[0].args[1:] == (const(0),)),
        ]
    for tree in dict.fromkeys([*trees, *(rewrite(tree, _unsigned) for tree in trees)]):
        if genome := sentence_genome(tree, kernel, length):
            return genome
    raise RulecError(
        f"the starting rule is not a sentence of {kernel.tables.grammar.name} within {length} "
        "codons; change the rule or the grammar, or use the additive method, which takes any rule"
    )
