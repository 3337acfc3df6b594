"""A sentence made shorter, without leaving its grammar or changing its answers."""

import numpy as np

from rulec.native.kernel import Kernel
from rulec.rule.algebra import tidied
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node
from rulec.rule.simplify import pruned
from rulec.search.genome.seeding import sentence_genome
from rulec.table.dataset import Dataset

_ROUNDING = 1e-9  # Of a value. Regrouping moves it by less, unless it tips a comparison.


def tidied_sentence(tree: Node, kernel: Kernel, length: int | None, data: Dataset) -> Node:
    """It must still map from a genome of that `length`, if one is given."""
    evaluate = Evaluator(data.signature, data.columns, kernel.tables.functions)
    values = None

    def accepts(form: Node) -> bool:
        nonlocal values
        if length and not sentence_genome(form, kernel, length):
            return False
        values = evaluate(tree) if values is None else values
        return bool(np.allclose(evaluate(form), values, _ROUNDING, 0, equal_nan=True))

    shorter = pruned(tree, evaluate)
    return tidied(shorter if shorter == tree or accepts(shorter) else tree, accepts)
