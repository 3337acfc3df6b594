"""A sentence made shorter, without leaving its grammar or changing its answers."""

import numpy as np

from rulec.grammar.tables import Tables
from rulec.native.kernel import Kernel
from rulec.rule.algebra import tidied
from rulec.rule.evaluate import Evaluator
from rulec.rule.node import Node
from rulec.rule.simplify import pruned
from rulec.search.genome.seeding import sentence_genome
from rulec.table.dataset import Dataset

_ROUNDING = 1e-9  # Of a value. Regrouping moves it by less, unless it tips a comparison.


def agree(form: Node, tree: Node, tables: Tables, data: Dataset) -> bool:
    evaluate = Evaluator(data.signature, data.columns, tables.functions)
    return bool(np.allclose(evaluate(form), evaluate(tree), _ROUNDING, 0, equal_nan=True))


def tidied_sentence(tree: Node, kernel: Kernel, length: int | None, data: Dataset) -> Node:
    """It must still map from a genome of that `length`, if one is given."""
    evaluate = Evaluator(data.signature, data.columns, kernel.tables.functions)

    def accepts(form: Node) -> bool:
        is_sentence = not length or bool(sentence_genome(form, kernel, length))
        return is_sentence and agree(form, tree, kernel.tables, data)

    shorter = pruned(tree, evaluate)
    return tidied(shorter if shorter == tree or accepts(shorter) else tree, accepts)
