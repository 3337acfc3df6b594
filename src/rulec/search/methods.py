"""Running the method that the options name."""

from dataclasses import replace
from importlib import import_module

from rulec.grammar.bnf import load_grammar
from rulec.grammar.phrases import LINEAR, uses
from rulec.options import Options, resolved
from rulec.rule.rule import Rule
from rulec.rule.signature import Signature
from rulec.rule.windows import reduction_in
from rulec.search.pricing import Pricer
from rulec.search.run import Outcome, Run
from rulec.table.dataset import Dataset
from rulec.table.window_data import measured

_FOR_FEATURES = ("window", "hop", "max_bytes", "max_cycles", "cpu")


def outcome_of(run: Run) -> tuple[Outcome, Run]:
    """With only the rules that fit the budget; and the run whose columns they read, which on a log
    are the features that were found."""
    if not run.data.signature.window:
        return _on_table(run), run
    from rulec.search.windows.search import search

    if run.options.method == "additive":
        outcome = search(run)
        data = measured(run.data, outcome.candidates[0].rule.signature)
    else:
        options = resolved(Options(**{name: getattr(run.options, name) for name in _FOR_FEATURES}))
        found = search(run._replace(options=options))
        data = _features_of(found.candidates[found.chosen or 0].rule, run.data)
        table = replace(data, signature=replace(data.signature, window=None))
        outcome = _on_table(_with_data(run, table)._replace(options=replace(run.options, cpu=None)))
    run, outcome = _with_data(run, data), _with_signature(outcome, data.signature)
    is_limited = run.budget or run.options.max_nodes
    return Pricer(run).affordable(outcome) if is_limited else outcome, run


def has_honest_folds(run: Run) -> bool:
    """Another method takes features that the default one chose on every window."""
    return not run.data.signature.window or run.options.method == "additive"


def _on_table(run: Run) -> Outcome:
    method, grammar = run.options.method, run.options.grammar
    if method == "additive" and uses(load_grammar(grammar or ""), LINEAR):
        method = "units"
    module = import_module(f"rulec.search.{method}" + ".search" * (method != "classic"))
    if method == "units" or not run.budget:
        outcome: Outcome = module.search(run)
        return outcome
    return Pricer(run).outcome_of(module.search)


def _features_of(rule: Rule, data: Dataset) -> Dataset:
    """In their own units."""
    nodes = filter(None, (rule.signature.features[c].measure for c in rule.used_columns))
    return measured(data, rule.signature, list(dict.fromkeys(map(reduction_in, nodes))))


def _with_data(run: Run, data: Dataset) -> Run:
    return run._replace(plan=replace(run.plan, whole=data, method=str(run.options.method)))


def _with_signature(outcome: Outcome, signature: Signature) -> Outcome:
    own = (
        each._replace(rule=replace(each.rule, signature=signature)) for each in outcome.candidates
    )
    return outcome._replace(candidates=list(own))
