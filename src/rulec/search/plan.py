"""Every decision that depends on how large a table is. The methods read them here."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulec.arrays import Array, Floats
from rulec.search.stats.dependence import Dependence
from rulec.search.stats.front import SizePenalty
from rulec.search.stats.loss import EXACT, NEARLY_EXACT
from rulec.search.stats.sampling import capped, emphasised, with_evidence_weights
from rulec.search.stats.splits import NoHoldout, Split, Splitter
from rulec.table.dataset import Dataset

N_FOLDS = 4
WINDOWS = "windows"  # The method that evolves a log's features.
_KNEE = 200  # Nodes: about a screen.
_STUDENT_KNEE = 1000  # A small table's rule goes on gaining from its teacher for longer.
_MOST_ROWS = {
    "additive": 40_000,
    "ge": 20_000,
    "gail": 10_000,
    "classic": 10_000,
    "compile": 20_000,
}
"""More rows than this cost a method time, and seldom change a rule that fits on a screen."""
_TAUGHT_ROWS = range(20, 1501)  # A teacher needs neighbours, and its cost is cubic in the rows.
_LESSON_ROWS = 2000
_MOST_THINNED_ROWS = 1000
"""With so few rows at full emphasis, the rest can be thinned until a teacher can learn them."""
_ENOUGH_HELD_ROWS = 900  # They put a share of wrong rows within about two points.
_ENOUGH_HELD_RARE_ROWS = 150  # Of the rows outside the commonest class, likewise for a recall.
_REFERENCE_ROWS = 1000  # Where the penalties were set. Luck shrinks with the root of the rows.
_LENIENCY = 0.3
"""Steadies the choice of size where one or two folds make it. A log's training error would not."""
_VALUE_STANDARD_ERRORS = 0.85  # It makes a regression a quarter smaller, and no worse.
_LARGE_STANDARD_ERRORS = 0.1  # So few folds leave a real gain within half of one.
CHANCE_NATS_PER_NODE = 1.5  # So a column must have odds of two thousand to one.
_SUPPORT_ROWS = 5, 30  # Between these, a third of the root of the rows.
_KNOTS = 16, 40  # From two lines of text to five. Between these, half the root of the rows.
_DESCENT_STEPS, _STEPS_PER_ROOT_ROW = (120, 700), 6
_LAST_EFFORTS, _ROWS_PER_EFFORT = (2, 10), 750
_RACE_ROWS = 1024  # On which candidates are ranked; twice this where there is one score.
_RACE_ROWS_PER_SCORE = 128  # With fewer, the curvature is so rough that Newton steps stall.
_LEAST_RACE_SAVING = 1.75  # A sample that saves less is not worth gathering.

_SEARCHED_SAMPLES, _SEARCHED_WINDOWS = 3 << 18, (512, 8192)  # Every candidate reads them all.
_MOST_COPIES = 4
_FEATURE_PRICE = 0.003  # Of the held-out error.


@dataclass(frozen=True)
class Plan:
    whole: Dataset
    method: str
    splitter: Splitter
    batches: Array | None = None
    """For each row, a number that it shares with those that it is not independent of."""
    emphasis: Floats | None = None
    """A factor for each class's weight, which aims the search at a detector's threshold."""

    @cached_property
    def data(self) -> Dataset:
        """The rows that the search sees, weighted so that its losses are in nats."""
        if self.method == WINDOWS:
            data = with_evidence_weights(capped(self.whole, self._most_windows))
            return data if self.emphasis is None else emphasised(data, self.emphasis)
        if self.emphasis is None:
            return with_evidence_weights(capped(self.whole, self.most_rows))
        telling = (self.emphasis / self.emphasis.max())[self.whole.target].sum()
        most = _TAUGHT_ROWS[-1] if telling <= _MOST_THINNED_ROWS else self.most_rows
        return emphasised(with_evidence_weights(capped(self.whole, most)), self.emphasis)

    @property
    def most_rows(self) -> int:
        return _MOST_ROWS[self.method]

    @property
    def _most_windows(self) -> int:
        window = self.whole.signature.window
        assert window
        return int(np.clip(_SEARCHED_SAMPLES // window.length, *_SEARCHED_WINDOWS))

    @property
    def n_varied_copies(self) -> int:
        """Of each window. Few windows leave time for more."""
        return int(np.clip(self._most_windows // len(self.data), 1, _MOST_COPIES))

    @property
    def feature_penalty(self) -> SizePenalty:
        """For a sum whose size is its number of window features."""
        floor = 0.03 if self.data.n_classes else NEARLY_EXACT
        return SizePenalty(_FEATURE_PRICE, floor, standard_errors=_LARGE_STANDARD_ERRORS)

    @cached_property
    def dependence(self) -> Dependence | None:
        return None if self.batches is None else Dependence.of(self.data, self.batches)

    @property
    def _evidence(self) -> float:
        return float(self.data.weights.sum())

    @property
    def _is_large(self) -> bool:
        return len(self.data) > _TAUGHT_ROWS[-1]

    @property
    def _luck(self) -> float:
        """What a node can gain by chance, against what it can on a small table."""
        return math.sqrt(min(1, _REFERENCE_ROWS / self._evidence))

    @property
    def holds_out(self) -> bool:
        return not isinstance(self.splitter, NoHoldout)

    def splits(self) -> list[Split]:
        """Each is a search, so they stop once enough independent rows have been held out. One block
        or a few groups say little however long they are, so those are all used."""
        splits: list[Split] = []
        data, held, rare = self.data, 0.0, 0.0 if self.data.n_classes else math.inf
        is_evolved = self.method == "ge"  # Its islands are also its search.
        needs_all = is_evolved or self.has_teacher or not self.splitter.are_rows_independent
        for split in self.splitter.split(data):
            splits.append(split)
            held += split.held.counts.sum()
            if data.n_classes:
                rare += split.held.counts @ (split.held.target != self._commonest_class)
            is_enough = held >= _ENOUGH_HELD_ROWS and rare >= _ENOUGH_HELD_RARE_ROWS
            if is_enough and not needs_all:
                break
        return splits

    @property
    def _commonest_class(self) -> int:
        return int(np.bincount(self.data.target, self.data.counts).argmax())

    @property
    def has_teacher(self) -> bool:
        """Copies of a row would vouch for each other."""
        return len(self.data) in _TAUGHT_ROWS and self.data.counts.max() == 1

    @property
    def lesson_rows(self) -> int:
        """A decision list's cost grows with its cells, where a sum's terms race in the kernel."""
        most = 32_000 // len(self.data.usable) if self.method == "gail" else math.inf
        return int(max(min(_LESSON_ROWS, most), 2 * len(self.data)))

    @property
    def is_sampled(self) -> bool:
        return len(self.whole) > self.most_rows

    @property
    def refits(self) -> bool:
        """Whether the rule goes on to learn from the held-out rows. A random sample of a larger
        table has little more to teach."""
        return not self.is_sampled or not self.splitter.are_rows_independent

    @property
    def term_generations(self) -> int:
        """On few rows, a longer search for each term only finds more noise."""
        return 3 if self._is_large else 2

    @property
    def descent_steps(self) -> int:
        """That tell one structure of units from another. More rows have more to teach."""
        return int(np.clip(_STEPS_PER_ROOT_ROW * math.sqrt(len(self.data)), *_DESCENT_STEPS))

    @property
    def last_effort(self) -> float:
        """How many times those steps the best structure is given."""
        return float(np.clip(len(self.data) / _ROWS_PER_EFFORT, *_LAST_EFFORTS))

    @property
    def has_units(self) -> bool:
        """On fewer rows, only luck could show layers to be better than a plain rule."""
        return len(self.data) >= _TAUGHT_ROWS[0]

    @property
    def least_rows(self) -> float:
        """On each side of a term's threshold. A tiny table, or a rare class, cannot spare many."""
        data = self.data
        rows = float(data.counts.sum())
        rarest = np.bincount(data.target, data.counts).min() if data.n_classes else rows
        wanted = min(max(math.sqrt(rows) / 3, _SUPPORT_ROWS[0]), _SUPPORT_ROWS[1])
        return float(max(min(wanted, rows // 20, max(rarest // 2, 3)), 1))

    @property
    def most_knots(self) -> int:
        """Of a curve or of steps. Without a limit, a precise sensor's would fill the screen."""
        return int(min(max(math.sqrt(self._evidence) / 2, _KNOTS[0]), _KNOTS[1]))

    @property
    def sum_penalty(self) -> SizePenalty:
        """More rows earn a larger rule, with cheaper first nodes."""
        n_classes, rows = self.data.n_classes, min(self._evidence, _MOST_ROWS["additive"])
        floor = min(0.15, 50 / self._evidence) if n_classes else 3 * EXACT
        if not self._is_large:
            penalty = SizePenalty(0.0005 * self._luck, floor, _STUDENT_KNEE)
            is_trimmed = not n_classes and self.batches is None
            return (
                penalty._replace(standard_errors=_VALUE_STANDARD_ERRORS) if is_trimmed else penalty
            )
        knee = _KNEE * max(1, rows / _REFERENCE_ROWS) ** 0.35
        penalty = SizePenalty(0.00025 * self._luck, floor, knee, spare=int(knee - _KNEE) // 4)
        if self.batches is not None:
            return penalty
        return penalty._replace(leniency=_LENIENCY, standard_errors=_LARGE_STANDARD_ERRORS)

    @property
    def law_penalty(self) -> SizePenalty:
        """Near a law there are no faint effects, so a term must beat a few useless ones."""
        least = 2 * CHANCE_NATS_PER_NODE / self._evidence
        return self.sum_penalty._replace(per_node=max(self.sum_penalty.per_node, least))

    @property
    def sentence_penalty(self) -> SizePenalty:
        """For a whole evolved rule or a list, whose nodes do less each than a sum's."""
        return SizePenalty(0.002 * self._luck, 0.1 if self.data.n_classes else 1e-7)

    @property
    def formula_penalty(self) -> SizePenalty:
        """Near a law, the best of many useless nodes gains about the log of the rows."""
        rows = max(min(self._evidence, _REFERENCE_ROWS), 3)
        return SizePenalty(1.5 * math.log(rows) / rows, EXACT / 10)

    def condition_penalty(self, error: float) -> float:
        """The share of the rows that a list's condition must save: what it could by chance, where
        that share of them is noise, and nearly a whole row."""
        return max(0.8 / self._evidence, 0.2 * math.sqrt(error / self._evidence))

    @staticmethod
    def race_rows(n_rows: int, n_scores: int) -> int:
        """How many of a sum's rows its candidate terms are ranked on."""
        wanted = max(_RACE_ROWS * (2 if n_scores == 1 else 1), _RACE_ROWS_PER_SCORE * n_scores)
        return n_rows if n_rows < _LEAST_RACE_SAVING * wanted else wanted
