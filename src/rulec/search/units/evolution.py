"""Evolving a network's structure. Each is trained briefly, and judged on held-out rows."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from rulec.search.units.shapes import Shape
from rulec.search.units.structure import Structure, Symptoms, mutations
from rulec.search.units.workshop import Trained, Workshop
from rulec.threads import shared_map

_CHILDREN = (8, 4, 2)
"""In each generation. Any more that are asked for have as many as the last."""
_OVERFIT = 1.15  # Held-out error over training error.
_NEAR = 1.25  # A plain rule's held-out error over the network's.
_FEW_INPUTS = 8
_HOPELESS = 1.05  # Of its parent's error, for a child that has yet to be pruned and rounded.


def overfits(trained: Trained) -> bool:
    return trained.held_error > _OVERFIT * trained.training_error


class Evolution:
    def __init__(self, workshop: Workshop, shapes: Sequence[Shape], plain_error: float) -> None:
        self.workshop, self.run, self.plain_error = workshop, workshop.run, plain_error
        self.shapes = [shape for shape, _ in Counter(shapes).most_common(1)] + list(shapes)
        self.rng = np.random.default_rng([self.run.seed, 2])
        self.tried: set[object] = set()

    def _trained(
        self, structures: Iterable[Structure], most: int, most_error: float = math.inf
    ) -> list[Trained]:
        """Those that are new and fit the budget, best first. All start from the same seed, so that
        less of their differences is luck."""

        def is_new(structure: Structure, widths: list[int]) -> bool:
            key = structure._replace(input_share=1, width_share=1), *widths
            is_new = key not in self.tried
            self.tried.add(key)
            return is_new

        def train(pair: tuple[Structure, list[int]]) -> Trained | None:
            rng = np.random.default_rng([self.run.seed, 3])
            with np.errstate(all="ignore"):
                return self.workshop.trained(*pair, rng, most_error=most_error)

        sized = ((structure, self.workshop.widths(structure)) for structure in structures)
        new = list(
            islice(((s, widths) for s, widths in sized if widths and is_new(s, widths)), most)
        )
        if any(structure.is_taught for structure, _ in new):
            _ = self.workshop.lessons
        trained = filter(None, shared_map(train, new))
        return sorted(trained, key=lambda each: each.held_error)

    def _symptoms(self, parent: Trained) -> Symptoms:
        sizes = [layer.weights[0].size for layer in parent.network.layers]
        return Symptoms(
            overfits(parent) and self.run.plan.has_units,
            self.plain_error < _NEAR * parent.held_error,
            self.workshop.has_long_tails,
            parent.network.widths[0] > _FEW_INPUTS and sizes[0] > sum(sizes[1:]),
        )

    def ranking(self) -> list[Trained]:
        """The best first. There are none if no network fits."""
        monitor, one_layer = self.run.monitor, Structure((self.shapes[0],))
        seeds, most_inputs = [], 0
        for seed in (one_layer, Structure(()), Structure((), 3)):  # Until one has every input.
            if most_inputs < len(self.workshop.inputs):
                n_inputs = (self.workshop.widths(seed) or [0])[0]
                seeds += [seed] * (n_inputs > most_inputs)
                most_inputs = max(n_inputs, most_inputs)
        first = self._trained(seeds, len(seeds))
        if not first:
            return []
        parent, everyone = first[0], first
        hybrids: list[Structure] = []
        generations = self.run.options.generations or len(_CHILDREN)
        for generation in range(generations):
            if monitor.should_stop():
                break
            monitor.show(0.3 + 0.5 * generation / generations, f"loss {parent.held_error:.4g}")
            base = parent.structure
            own = mutations(base, self._symptoms(parent), self.shapes, self.rng)
            most = _CHILDREN[min(generation, len(_CHILDREN) - 1)]
            children = self._trained([*hybrids, *own], most, _HOPELESS * parent.held_error)
            if monitor.should_stop():  # They were not trained in full.
                break
            everyone += children
            better = [c for c in children if self.workshop.beats(c, parent)]
            parent, hybrids = (better or [parent])[0], []
            for other in better[1:]:
                hybrids.insert(0, (hybrids or [parent.structure])[0].crossed(base, other.structure))
            monitor.record(parent.held_error)
        others = sorted(
            (each for each in everyone if each is not parent), key=lambda each: each.held_error
        )
        return [each for each in (parent, *others) if math.isfinite(each.held_error)]
