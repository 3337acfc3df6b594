"""A population's best genomes as rules: with short constants, tidied, and about the real table."""

from contextlib import suppress

import numpy as np

from rulec.errors import SourceError
from rulec.grammar.bnf import load_grammar
from rulec.grammar.sentences import sentence_of
from rulec.limits import MAX_CODONS
from rulec.native.kernel import Genomes, Kernel
from rulec.rule.laws import simplest_forms
from rulec.rule.node import Node, const, rewrite
from rulec.rule.rule import Rule, Step
from rulec.search.constants import Constants
from rulec.search.ge.island import Population
from rulec.search.ge.reading import Reading
from rulec.search.genome.seeding import sentence_genome
from rulec.search.genome.sentence import is_finite, no_rule_found, plain_constants, rule_of
from rulec.search.genome.tidying import agree, tidied_sentence
from rulec.search.origins import Origins
from rulec.search.run import Candidate, Outcome, Run
from rulec.search.snapping import snap
from rulec.search.stats.loss import LAW
from rulec.search.stats.sampling import capped
from rulec.search.stats.selection import Curve
from rulec.search.stats.trial import training_error
from rulec.table.dataset import Dataset
from rulec.threads import shared_map

_FRONT_POINTS = 16
_FITTED_ROWS, _LAW_ROWS = 4096, 1024
_LAW_CONSTANTS = 2  # That are no simple numbers. With more, a close fit may be a mere series.
_ROUNDING = 1e-14  # Of the variance: what data saved in single precision leave.


class Finisher:
    def __init__(
        self, run: Run, data: Dataset, reading: Reading, kernel: Kernel, origins: Origins | None
    ) -> None:
        """`data` is centred on the `origins`, if there are any."""
        self.run, self.reading, self.kernel, self.origins = run, reading, kernel, origins
        self.tables, self.data, self.real = kernel.tables, data, run.plan.data
        self.rows = capped(data, _FITTED_ROWS)
        self.is_series = False
        """Whether the chosen rule only approaches a law, however closely."""
        # A shipped grammar is no promise to the user, so its rules may be written otherwise.
        self.is_shipped = load_grammar(run.options.grammar or "").is_shipped

    def _whole(self, tree: Node, data: Dataset) -> Rule:
        return rule_of(self.reading.steps(tree), self.tables, data)

    def drafts(self, genomes: Genomes) -> list[Rule]:
        """In double precision, which tells apart rows that the kernel may round alike."""
        trees = (plain_constants(tree) for tree in self.kernel.decode(genomes) if tree)
        real = (next(self.origins.restored(tree)) if self.origins else tree for tree in trees)
        return [self._whole(tree, self.real) for tree in real]

    def outcome(self, front: Population, best: int, curve: Curve | None) -> Outcome:
        evenly = np.linspace(0, len(front.reports) - 1, _FRONT_POINTS).astype(int)
        rows = np.unique([best, *evenly])
        is_law = not self.data.n_classes and front.reports["loss"][best] < LAW
        rules = [self._rule(front.genomes[[row]], is_law and row == best) for row in rows]
        are_finite = shared_map(lambda rule: rule and is_finite(rule, self.run.data), rules)
        candidates: list[Candidate] = []
        chosen = 0
        for row, rule, is_usable in zip(rows, rules, are_finite, strict=True):
            if rule and is_usable and rule.size <= self.run.max_nodes:
                chosen = len(candidates) if row <= best else chosen
                size = int(front.reports["size"][row]) + self.reading.overhead
                candidates.append(Candidate(rule, size))
        if not candidates:
            raise no_rule_found(self.run.options.max_nodes)
        return Outcome(candidates, chosen, curve)

    def _rule(self, genome: Genomes, is_law: bool) -> Rule | None:
        (tree,), length = self.kernel.decode(genome), genome.codons.shape[1]
        if tree is None:
            return None
        rows = capped(self.rows, _LAW_ROWS) if is_law else self.rows
        constants = Constants(self._whole(tree, self.data), rows, self.run.loss)
        forms = snap(constants, self.run.monitor.should_stop) if is_law and constants.values else {}
        if is_law and len(constants.values) - len(forms) > _LAW_CONSTANTS:
            self.is_series = training_error(constants.result(), rows, self.run.loss) > _ROUNDING
        if constants.values:
            constants.shorten()
        if steps := self._statements(genome, constants.values):
            return rule_of(self.reading.after(steps), self.tables, self.real)

        def written(forms: dict[int, Node]) -> Node:
            def number(node: Node) -> Node:
                return forms.get(node.slot) or const(constants.values.get(node.slot, node.value))

            return rewrite(tree, lambda node: number(node) if node.op == "const" else node)

        if not (sentence := self._restored(written({}), length)):
            return None
        is_free = self.is_shipped and not self.origins and Node("div") in self.tables.calls
        sentence = tidied_sentence(sentence, self.kernel, None if is_free else length, self.real)
        for simplest in simplest_forms(written(forms)) if is_law and is_free else ():
            law = self._whole(simplest, self.real)
            if law.size <= self.run.max_nodes and agree(simplest, sentence, self.tables, self.real):
                return law
        return self._whole(sentence, self.real)

    def _statements(self, genome: Genomes, values: dict[int, float]) -> list[Step]:
        """Those of a sentence that has several. The kernel knows them only as one expression."""
        if not self.tables.assigned:
            return []
        codons = genome.codons[0].tolist()
        numbers = [values.get(slot, 1.0) for slot in range(1, len(codons) + 1)]
        with suppress(SourceError):
            steps = sentence_of(codons, numbers, self.tables.grammar)
            steps = [step.mapped(plain_constants) for step in steps] * (len(steps) > 1)
            return self.origins.restored_steps(steps) if self.origins and steps else steps
        return []

    def _restored(self, tree: Node, length: int) -> Node | None:
        """As a sentence about the real table. A shipped grammar's rule may also name an origin
        where the grammar has no place for one."""
        if not self.origins:
            return tree
        forms = list(dict.fromkeys(self.origins.restored(tree)))
        length = min(2 * length, MAX_CODONS)  # The origins take codons too.
        sentences = (
            form for form in forms if form == tree or sentence_genome(form, self.kernel, length)
        )
        return next(sentences, forms[0] if self.is_shipped else None)
