"""Choosing an int32 export's form: the smallest that gives Python's answers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from rulec.budget import CPUS, Budget, Cost
from rulec.codegen.agreement import Judge, Trial
from rulec.codegen.costs import Usage
from rulec.codegen.fixed.integers import to_integers
from rulec.codegen.fixed.narrowing import agreeing_integers, trial_across
from rulec.codegen.fixed.usage import wide_usage
from rulec.codegen.interface import IntegerRule, Interface, has_output_scale
from rulec.codegen.loops.program import LoopRule
from rulec.codegen.loops.translation import Precision, Translator
from rulec.codegen.loops.usage import loop_usage
from rulec.codegen.samples import Sampler
from rulec.codegen.stream.program import Stream
from rulec.codegen.stream.usage import items_of, usage_of_items
from rulec.errors import UnfitError
from rulec.table.spread import Spread

# A narrower range leaves more bits for the values that occur.
_OF_OPERATIONS = Precision(14, 2), Precision(14, 1)
# Ranges of two bytes need about 11 bits, and products of 16 bits need units of 12.
_LIKELIEST, _FOR_ONE_LAYER = Precision(11, 1, 12), Precision(10, 1, 12)
OF_LAYERS = (
    Precision(14, 1, 19),
    Precision(11, 1, 19),
    Precision(11, 1),
    _LIKELIEST,
    _FOR_ONE_LAYER,
)
_STRICTNESS = 3  # Of a narrow form's check, unless a budget leaves no other.
_MOST_WIDE_NODES = 60  # Statements for a larger rule are never smaller than its table.


def pinned(integers: IntegerRule, interface: Interface) -> Interface:
    """With every scale as that export has it."""
    output_shift = integers.output_shift if has_output_scale(integers.rule) else None
    return interface._replace(input_shifts=integers.input_shifts, output_shift=output_shift)


class Forms:
    """Without a budget, the scales are the wide form's, whichever form is then chosen."""

    def __init__(
        self,
        judge: Judge,
        spreads: Mapping[int, Spread],
        budget: Budget | None,
        gives_scores: bool = False,
        must_be_wide: bool = False,
    ) -> None:
        self.stream = Stream(judge.rule) if judge.rule.signature.window else None
        if self.stream:  # A log's rule has no released scales to keep.
            judge, spreads = judge.of(self.stream.rule), self.stream.spreads(spreads)
            budget, must_be_wide = budget or Budget(CPUS[0]), False
        self.judge, self.sampler, self.budget = judge, Sampler(judge.rule, spreads), budget
        self.gives_scores, self.must_be_wide = gives_scores, must_be_wide

    @cached_property
    def made_up(self) -> list[Trial]:
        return list(map(self.judge.trial, self.sampler.typical()))

    @cached_property
    def _translator(self) -> Translator:
        return Translator(self.judge.rule, self.sampler.spreads)

    def _loops(
        self, interface: Interface, precisions: Sequence[Precision] = _OF_OPERATIONS + OF_LAYERS
    ) -> Iterator[LoopRule]:
        has_layers = precisions[0] not in _OF_OPERATIONS
        for precision in () if self.must_be_wide else precisions:
            if precision in _OF_OPERATIONS or has_layers:
                with suppress(UnfitError):
                    form = self._translator(precision, interface)
                    has_layers |= bool(form.program.layers)
                    yield form

    def _wide(self, interface: Interface) -> IntegerRule:
        return agreeing_integers(self.judge, self.sampler, self.made_up, interface)

    def _cost(self, form: IntegerRule, price: Callable[[Usage], Cost]) -> Cost:
        """On a log, the features count too, and cycles are those of a sample on average."""
        rule = price(usage_of(form, self.gives_scores))
        if not (stream := self.stream):
            return rule
        features = price(usage_of_items(items_of(stream.roots, stream.window)))
        cycles = features.cycles + rule.cycles / stream.window.hop
        return Cost(rule.bytes + features.bytes, round(cycles))

    def estimate(self, form: IntegerRule, cpu: str) -> Cost:
        return self._cost(form, lambda usage: usage.estimate(cpu))

    def bound(self, form: IntegerRule, cpu: str) -> Cost:
        return self._cost(form, lambda usage: usage.bound(cpu))

    def fits(self, form: IntegerRule) -> bool:
        return not self.budget or self.budget.admits(self.bound(form, self.budget.cpu))

    def _size(self, form: IntegerRule) -> float:
        usage = usage_of(form, self.gives_scores)
        return sum(
            usage.estimate(cpu).bytes for cpu in ([self.budget.cpu] if self.budget else CPUS)
        )

    def agrees(self, form: IntegerRule, trials: Sequence[Trial], strictness: float = 1) -> bool:
        judge = self.judge
        if judge.first_fault(trials, form.predict, strictness):
            return False
        if isinstance(form, LoopRule) and judge.rule.score_names:
            columns = trials[0].sample.columns
            if not judge.are_scores_near(columns, form.scores(columns), strictness):
                return False
        return not judge.first_fault([trial_across(form, judge, self.sampler)], form.predict)

    def unchecked(self) -> list[IntegerRule]:
        """Those that a rule with layers is likely to take, quickly, for a search to price."""
        loops = list(self._loops(Interface(), [_LIKELIEST]))
        if loops and len(loops[0].program.code) == 1:
            loops += self._loops(Interface(), [_FOR_ONE_LAYER])
        return [*loops] or [to_integers(self.judge.rule, self.sampler.spreads)]

    def _search(
        self, interface: Interface, trials: Sequence[Trial]
    ) -> tuple[IntegerRule | None, IntegerRule | None]:
        """The best form that agrees; and the wide one, if it was made."""
        wide = None
        if not self.budget or self.judge.rule.size <= _MOST_WIDE_NODES:
            wide = self._wide(interface)
        loops = self._loops(pinned(wide, interface) if wide and not self.budget else interface)
        fitting: list[IntegerRule] = []
        too_large: list[IntegerRule] = []
        for form in sorted([*loops, *filter(None, [wide])], key=self._size):
            (fitting if self.fits(form) else too_large).append(form)
        attempts = [(form, 1 if form is wide else _STRICTNESS) for form in fitting]
        attempts += [(form, 1) for form in fitting if form is not wide]
        attempts += [(form, 1) for form in too_large]
        agreeing = (form for form, strictness in attempts if self.agrees(form, trials, strictness))
        return next(agreeing, None), wide

    def best(self, interface: Interface = Interface(), trials: Sequence[Trial] = ()) -> IntegerRule:
        """One that fits the budget, if any does. Where none agrees on the `trials`, or else on
        made-up rows, it is the wide form, whose fault is the one to report."""
        form, wide = self._search(interface, trials or self.made_up)
        return form or wide or self._wide(interface)

    def agreeing(self) -> IntegerRule | None:
        """The form that a plain export takes, or None where that is refused."""
        with suppress(UnfitError):
            form, wide = self._search(Interface(), self.made_up)
            if form or wide:
                return form
            if self.agrees(wide := self._wide(Interface()), self.made_up):
                return wide
        return None


def usage_of(integers: IntegerRule, gives_scores: bool = False) -> Usage:
    usage = loop_usage(integers.program) if isinstance(integers, LoopRule) else wide_usage(integers)
    if gives_scores:
        n_scores = len(integers.rule.score_names)
        for counts in (usage.bytes, usage.cycles):
            counts.update({"scores": 1, "many scores": n_scores > 1, "score given": n_scores})
    return usage
