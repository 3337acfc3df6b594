"""From a structure to a trained network, and to how that does on held-out rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rulec.arrays import Floats
from rulec.budget import Cost
from rulec.rule.rule import Rule
from rulec.search.pricing import Pricer
from rulec.search.stats.estimates import Units
from rulec.search.stats.objective import Objective
from rulec.search.stats.regression import RegressionLoss
from rulec.search.stats.safety import target_limits
from rulec.search.stats.sampling import capped
from rulec.search.stats.splits import Split
from rulec.search.units.assemble import Assembler
from rulec.search.units.examples import Examples, Operands, Rows
from rulec.search.units.inputs import power_of_two_near, ranked_inputs
from rulec.search.units.network import Network
from rulec.search.units.plain import Outputs, Terms
from rulec.search.units.quantising import grids_for
from rulec.search.units.sizing import Sizer
from rulec.search.units.structure import Structure
from rulec.search.units.teacher import TEACHER, TEACHER_WIDTHS, lessons_from
from rulec.search.units.training import Trainer
from rulec.table.dataset import Dataset

_DECAY_ROWS = 0.5  # The usual weight decay is this over the rows.
_REGRESSION_DECAY = 0.3  # Of that, since errors are smaller than a unit.
_SPARE_UNITS = 1.25  # More are trained than are kept, since some of them learn nothing.
_PRUNING_STEPS, _ROUNDING_STEPS = 0.3, {3: 0.7, 4: 0.7, 8: 0.25}  # Of the first descent's.
_CHECKED_ROWS, _MOST_EXCESS = 2048, 1.2
_LEAST_GAIN, _STANDARD_ERRORS = 0.99, 2  # Two, since the best of many children is tested.
_UNBUDGETED_NODES = 1000
_LONG_TAILED_SHARE = 0.02  # Of the rows, on which the usual clamp changes an input.


class Trained(NamedTuple):
    structure: Structure
    exact: Network
    """Before it was rounded."""
    network: Network
    held_scores: list[Floats]
    """For each fold."""
    held_error: float
    training_error: float
    member: int
    """The one to keep: that of all the rows, unless there is none or its training went wrong."""


class Workshop:
    """Its members are the folds and then, for a network that is to be kept, all the rows."""

    def __init__(
        self,
        pricer: Pricer,
        splits: Sequence[Split],
        plain_rules: Sequence[Sequence[Rule]],
        noise: float,
    ) -> None:
        """`plain_rules` are of growing sizes, each with a rule for every fold. `noise` is the share
        of a regression's variance that they leave."""
        self.pricer, self.splits, self.run = pricer, splits, (run := pricer.run)
        self.loss, data = run.loss, run.plan.data
        if isinstance(loss := run.loss, RegressionLoss):  # So that the last step is a power of two.
            self.loss = replace(loss, unit=power_of_two_near(loss.unit), noise=noise)
        self.members = [self._rows(each) for each in (*(split.train for split in splits), data)]
        self.held = [self._rows(split.held) for split in splits]
        self.checked = [self._rows(capped(split.train, _CHECKED_ROWS)) for split in splits]
        self.plain = [[Terms()] * len(self.members)]
        for rules in plain_rules:
            own = zip([*rules, rules[0]], self.members, strict=True)
            self.plain.append([Terms.of(rule, rows.data) for rule, rows in own])
        favoured = plain_rules[-1][0].used_columns if plain_rules else []
        first = self.members[0]
        self.inputs = ranked_inputs(first.data, first.targets.T, self.pricer.spreads, favoured)
        self.outputs = Outputs.of(self.loss, data.n_classes)
        self.assembler = Assembler(data.signature, self.loss, self.outputs, target_limits(data))
        is_limited = run.options.max_nodes or pricer.budget.is_limited
        max_nodes = (run.max_nodes if is_limited else _UNBUDGETED_NODES) - run.reserved_nodes
        self.sizer = Sizer(self.pricer, self._miniature, len(self.outputs.scores), max_nodes)
        self.steps = run.plan.descent_steps

    def _rows(self, data: Dataset) -> Rows:
        return Rows(data, self.loss.targets(data.target))

    def _operands(self, structure: Structure, n_members: int) -> Operands:
        return Operands(self.inputs, structure.limit, self.plain[structure.plain][:n_members])

    def _random(
        self, structure: Structure, widths: list[int], count: int, rng: Generator
    ) -> Network:
        weights, routes = self.outputs.routed(self.plain[structure.plain][:count])
        return Network.random(list(structure.shapes), widths, weights, routes, rng)

    def _miniature(self, structure: Structure, widths: list[int]) -> Rule:
        network = self._random(structure, widths, 1, np.random.default_rng(0))
        for layer in network.layers:  # As in a trained one, a few weights are much the largest.
            layer.weights *= np.sqrt(np.abs(layer.weights) / layer.weights.std())
        for grid in grids_for(network, structure.bits):
            grid.fix(1)
        return self.assembler.rule(network, self._operands(structure, 1), 0)

    def rule(self, trained: Trained) -> Rule:
        operands = self._operands(trained.structure, len(trained.network.inputs))
        return self.assembler.rule(trained.network, operands, trained.member)

    def widths(self, structure: Structure, reserve: Cost = Cost(0, 0)) -> list[int] | None:
        if structure.plain >= len(self.plain):
            return None
        n_inputs = math.ceil(structure.input_share * len(self.inputs))
        return self.sizer.widths(structure, n_inputs, reserve)

    def _trainer(self, structure: Structure, count: int, rng: Generator) -> Trainer:
        data = self.run.plan.data
        decay = structure.decay * _DECAY_ROWS / data.counts.sum()
        decay *= 1 if data.n_classes else _REGRESSION_DECAY
        members = (self.lessons if structure.is_taught else self.members)[:count]
        operands, monitor = self._operands(structure, count), self.run.monitor
        return Trainer(members, operands, self.loss, float(decay), structure.noise, rng, monitor)

    @cached_property
    def lessons(self) -> list[Rows]:
        """Each member has its own teacher."""
        rng, count = np.random.default_rng([self.run.seed, 1]), len(self.members)
        teacher = self._random(TEACHER, [len(self.inputs), *TEACHER_WIDTHS], count, rng)
        return lessons_from(teacher, self._trainer(TEACHER, count, rng), self.steps)

    def trained(
        self,
        structure: Structure,
        widths: list[int],
        rng: Generator,
        effort: float = 1,
        is_kept: bool = False,
        most_error: float = math.inf,
    ) -> Trained | None:
        """None if it has more error than that even before it is pruned and rounded."""
        count, steps = len(self.splits) + is_kept, int(effort * self.steps)
        spare = [len(self.inputs), *(int(_SPARE_UNITS * width) for width in widths[1:])]
        network = self._random(structure, spare, count, rng)
        (trainer := self._trainer(structure, count, rng)).learn(network, steps)
        if self._error(self.held, self._scores(self.held, trainer, network)) > most_error:
            return None
        return self.narrowed(structure, network, widths, steps, rng)

    def narrowed(
        self, structure: Structure, network: Network, widths: list[int], steps: int, rng: Generator
    ) -> Trained:
        trainer, exact = self._trainer(structure, len(network.inputs), rng), network.copy()
        widths = list(map(min, widths, network.widths, strict=True))
        trainer.prune(exact, widths, int(_PRUNING_STEPS * steps))
        rounding = int(_ROUNDING_STEPS[structure.bits] * steps)
        network = trainer.quantised(exact, structure.bits, rounding)
        held, checked = (self._scores(rows, trainer, network) for rows in (self.held, self.checked))
        errors = self._error(self.held, held), self._error(self.checked, checked)
        is_whole = len(checked) > len(self.checked)
        is_sound = is_whole and self._error(self.checked[:1], checked[-1:]) <= _MOST_EXCESS * max(
            errors
        )
        return Trained(
            structure, exact, network, held[: len(self.held)], *errors, len(self.splits) * is_sound
        )

    def _scores(self, members: list[Rows], trainer: Trainer, network: Network) -> list[Floats]:
        """A member that is no fold is given the first fold's rows."""
        padded = [*members, members[0]][: len(network.inputs)]
        return Examples(padded, trainer.operands, network).scores(network)

    def _judged(self, members: list[Rows], scores: list[Floats]) -> tuple[Objective, Floats]:
        """By the run's own loss, as a plain rule is."""
        loss = self.run.loss
        targets = loss.targets(np.concatenate([rows.data.target for rows in members]))
        weights = np.concatenate([rows.data.weights for rows in members])
        own = loss.scores_of(self.loss.outputs_of(np.hstack(scores[: len(members)])))
        return Objective(loss, targets, weights), own

    def _error(self, members: list[Rows], scores: list[Floats]) -> float:
        return Objective.mean_error(*self._judged(members, scores))

    def beats(self, new: Trained, old: Trained) -> bool:
        """By more than luck. A few blocks or groups leave room for much of it."""
        if new.held_error >= _LEAST_GAIN * old.held_error:
            return False
        if not (clusters := [s.clusters for s in self.splits if s.clusters is not None]):
            return True
        (objective, before), (_, after) = (
            self._judged(self.held, t.held_scores) for t in (old, new)
        )
        counts = np.concatenate([rows.data.counts for rows in self.held])
        units = Units(objective.weights, counts, np.concatenate(clusters))
        gains = objective.errors(before) - objective.errors(after)
        return units.mean(gains) > _STANDARD_ERRORS * units.standard_error(gains)[0]

    @cached_property
    def has_long_tails(self) -> bool:
        limit = Structure(()).limit
        values = self.checked[0].values([each.written(2 * limit) for each in self.inputs])
        is_numeric = [bool(each.scale) for each in self.inputs]
        return bool(
            np.mean((np.abs(values[:, is_numeric]) > limit).any(axis=1)) > _LONG_TAILED_SHARE
        )
