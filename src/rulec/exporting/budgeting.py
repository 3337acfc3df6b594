"""What a model's int32 export costs, and holding it to the model's budget."""

from collections.abc import Mapping
from contextlib import suppress

from rulec.budget import USUAL_CPU, Cost
from rulec.codegen.agreement import Judge
from rulec.codegen.export import Style, export
from rulec.codegen.forms import Forms
from rulec.codegen.interface import IntegerRule
from rulec.errors import RulecError, UnfitError
from rulec.model import Model
from rulec.native.footprint import footprint, has_cross_compiler
from rulec.rule.rule import Rule
from rulec.table.spread import Spread


def forms_of(
    model: Model,
    rule: Rule | None = None,
    spreads: Mapping[int, Spread] | None = None,
    gives_probabilities: bool = False,
) -> Forms:
    """Of its chosen rule, which may be given with its columns renumbered."""
    judge = Judge(rule or model.rule, model.point.training_error, model.baseline_error)
    # Narrow weights could break a proved direction, and 16 bits of a probability need more.
    must_be_wide = "monotonic_cst" in model.settings or (gives_probabilities and not model.budget)
    is_detector = model.positive is not None
    return Forms(judge, spreads or model.spreads, model.budget, is_detector, must_be_wide)


def usual_cpu(model: Model) -> str:
    return model.budget.cpu if model.budget else USUAL_CPU


def front_costs(model: Model, cpu: str) -> list[Cost | None]:
    """By the cost model. None for a rule that has no int32 export."""
    costs = []
    for point in range(len(model.front)):
        forms = forms_of(model.at_point(point))
        form = forms.agreeing()
        costs.append(forms.estimate(form, cpu) if form else None)
    return costs


def verified_cost(forms: Forms, integers: IntegerRule) -> str:
    """A sentence on what it costs; or an error, if it may pass the budget."""
    budget = forms.budget
    assert budget
    cost = forms.estimate(integers, budget.cpu)
    if not forms.fits(integers):
        raise UnfitError(f"it takes about {cost}, too near or past the limit of {budget}")
    each = " a sample" * bool(forms.stream)
    if not has_cross_compiler(budget.cpu):
        return f"On {budget.cpu} it takes about {cost}{each}, by the cost model."
    code = export(
        forms.judge.rule,
        "rule",
        Style("int32", False, False, forms.gives_scores, integers=integers, stream=forms.stream),
    )
    flash = footprint(code.whole, code.entries, budget.cpu).flash
    if flash > budget.most.bytes:
        raise UnfitError(f"it links to {flash:,} bytes, past the limit of {budget}")
    cycles = f"{cost.cycles:,} cycles{each}"
    return f"On {budget.cpu} it links to {flash:,} bytes, and takes about {cycles}."


def within_budget(model: Model) -> tuple[Model, str]:
    """With the nearest point chosen whose export keeps the budget, and what that costs."""
    for point in range(model.chosen, -1, -1):
        forms = forms_of(smaller := model.at_point(point))
        if integers := forms.agreeing():
            with suppress(UnfitError):
                return smaller, verified_cost(forms, integers)
    raise RulecError(f"no rule was found that fits {model.budget}")
