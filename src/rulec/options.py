"""Every setting of a fit, declared once for the CLI and the estimators."""

import re
from dataclasses import dataclass, field, fields, replace
from math import inf
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from rulec.budget import CPUS, USUAL_CPU
from rulec.errors import RulecError, suggestion
from rulec.limits import MAX_CODONS, MAX_HOP, MAX_WINDOW

METHODS = ("additive", "ge", "classic", "gail")
ORDERS = ("auto", "time", "none")
LOSSES = ("squared", "absolute", "huber", "poisson", "log")
SELECTIONS = ("tournament", "lexicase")
BUDGET_GRAMMAR, WINDOW_GRAMMAR = "units", "signals"


class Setting(NamedTuple):
    help: str
    kind: type
    low: float = -inf
    high: float = inf
    defaults: dict[str, Any] | None = None
    """The methods that take the setting, with the default of each. None means all."""
    flag: str = ""
    choices: tuple[str, ...] = ()


def _setting(
    help: str,
    kind: type,
    *limits: float,
    flag: str = "",
    choices: tuple[str, ...] = (),
    **defaults: Any,
) -> Any:
    help += f" One of {', '.join(choices)}." * bool(choices)
    setting = Setting(help, kind, *limits)  # type: ignore[arg-type]
    setting = setting._replace(defaults=defaults or None, flag=flag, choices=choices)
    return field(default=None, metadata={"setting": setting})


@dataclass(eq=False, repr=False, kw_only=True)
class Options:
    """None stands for the method's default."""

    method: str | None = _setting("How to search.", str, choices=METHODS)
    grammar: str | Path | None = _setting(
        "A shipped grammar's name, or a .bnf file. Under a budget, additive takes units, and on "
        "a log, signals. ge takes formula, and for a law, laws.",
        str,
        additive="terms",
        ge=None,
        classic="classic",
    )
    max_nodes: int | None = _setting("The largest rule to return.", int, 1)
    max_bytes: int | None = _setting("The most flash that the int32 export may link to.", int, 1)
    max_cycles: int | None = _setting(
        "The most cycles for one of its predictions; on a log, for a sample on average.", int, 1
    )
    cpu: str | None = _setting(
        f"Whose bytes and cycles those are; {USUAL_CPU} unless set.", str, choices=CPUS
    )
    time_limit: float | None = _setting(
        "Seconds after which the search stops; ge spends them.", float, 0
    )
    random_state: Any = field(
        default=0, metadata={"setting": Setting("Fixes the rule.", object, flag="seed")}
    )
    n_jobs: int | None = _setting("Threads; all cores unless set.", int, -64, 256, flag="threads")
    scheduler: str | None = _setting("The address of a Dask scheduler to send jobs to.", str)
    restarts: int | None = _setting(
        "Searches from scratch, of which the best is kept.", int, 1, 1000
    )
    resume: bool = _setting("Go on from where the same fit was killed or stopped.", bool)
    class_weight: Any = _setting("`balanced` gives every class equal weight.", object)
    missing: Any = _setting("The table's own codes for a missing value.", object)
    order: str | None = _setting(
        "Whether rows are in time order, and so held out in blocks.", str, choices=ORDERS
    )
    cv: Any = _setting("A scikit-learn splitter, or a number of folds.", object)
    window: int | None = _setting(
        "The rows are a log's samples: answer for windows of so many.", int, 2, MAX_WINDOW
    )
    hop: int | None = _setting(
        "Samples from one window to the next; half a window unless set.", int, 1, MAX_HOP
    )
    recording: str | None = _setting("The column that tells a log's recordings apart.", str)
    no_holdout: bool = _setting("Fit every row, and make no estimate.", bool, ge=None)
    log: str | Path | None = _setting(
        "Write a CSV file with a row for each run and generation.", str, ge=None, classic=None
    )
    loss: Any = _setting(
        f"What a regression minimises: {', '.join(LOSSES)}, or an expression of value and target.",
        str,
        additive=None,
        ge=None,
        classic=None,
    )
    positive: Any = _setting(
        "The class to detect; of two, the rarer unless set.", object, additive=None, ge=None
    )
    recall: float | None = _setting(
        "The share of positive rows to find.", float, 0, 1, additive=None, ge=None
    )
    false_alarms: float | None = _setting(
        "The share of other rows that may raise an alarm.", float, 0, 1, additive=None, ge=None
    )
    monotonic_cst: Any = _setting(
        "By column, 1 if the answer must never fall as it rises, or -1 if it must never rise.",
        object,
        additive=None,
    )
    smooth: bool = _setting("Forbid jumps.", bool, additive=None)
    population: int = _setting(
        "Individuals in a generation.",
        int,
        2,
        100_000,
        additive=192,
        ge=None,
        classic=500,
        gail=None,
    )
    generations: int = _setting(
        "Generations to run; for additive, the most before each step.",
        int,
        1,
        additive=None,
        ge=None,
        classic=2000,
    )
    evaluations: int = _setting("Rules to score in all.", int, 10, ge=None)
    genome_length: int = _setting(
        "Codons in a genome.", int, 2, MAX_CODONS, additive=28, ge=None, classic=200
    )
    patience: int = _setting("Generations without progress before a restart.", int, 1, ge=None)
    start: Any = _setting(
        "A written rule or a saved model to start from.", str, additive=None, ge=None, classic=None
    )
    passes: int = _setting("How often a genome may be read through.", int, 1, 100, classic=2)
    selection_rate: float = _setting("The share kept intact.", float, 0, 1, classic=0.1)
    selection: str | None = _setting("How parents are chosen.", str, choices=SELECTIONS, ge=None)
    tournament: int = _setting(
        "Rivals for each parenthood: 4, or for classic 10 in a population of over 100.",
        int,
        1,
        ge=None,
        classic=None,
    )
    crossover_rate: float = _setting(
        "The share of children that are crossed.", float, 0, 1, ge=None
    )
    mutation_rate: float = _setting(
        "The share of children that are mutated; for classic, of codons.",
        float,
        0,
        1,
        ge=None,
        classic=0.05,
        gail=0.2,
    )
    published: bool = _setting("Run GAIL exactly as its paper does.", bool, gail=False)
    levels: int = _setting(
        "Q, the levels of a column: up to 10, or 6 as published.", int, 2, 256, gail=None
    )
    iterations: int = _setting("The most new genes in one population.", int, 1, gail=20_000)
    gain: float = _setting(
        "The cost of a wrong row: chosen, or 10 as published.", float, 0, 1e9, gail=None
    )
    max_conditions: int = _setting("The most conditions in a rule.", int, 1, 8, gail=3)


SETTINGS: dict[str, Setting] = {item.name: item.metadata["setting"] for item in fields(Options)}


def resolved(options: Options) -> Options:
    """A checked copy, with the method's defaults filled in."""
    method = options.method or ("additive" if options.grammar is None or options.window else "ge")
    _check_choice("method", method)
    values = {name: getattr(options, name) for name in SETTINGS}
    for name, setting in SETTINGS.items():
        if values[name] is None or (name in ("smooth", "no_holdout") and not values[name]):
            values[name] = (setting.defaults or {}).get(method)
        elif setting.defaults and method not in setting.defaults:
            name = "a rising or a falling column" if name == "monotonic_cst" else name
            raise RulecError(
                f"{name} is a setting of {' and '.join(setting.defaults)}, not {method}"
            )
        elif setting.kind in (int, float):
            values[name] = _number(name, values[name], setting)
        elif setting.choices:
            _check_choice(name, values[name])
    if values["max_bytes"] or values["max_cycles"]:
        values["cpu"] = values["cpu"] or USUAL_CPU
        if method == "additive" and options.grammar is None:
            values["grammar"] = BUDGET_GRAMMAR
    if values["window"]:
        values |= _of_windows(options, method)
    elif given := [name for name in ("hop", "recording") if values[name] is not None]:
        raise RulecError(f"{given[0]} is for a log, so it needs a window")
    _check_loss(values["loss"])
    if options.selection == "lexicase" and options.tournament:
        raise RulecError("lexicase selection holds no tournament, so it takes no tournament size")
    if options.no_holdout and (options.cv, options.recall, options.false_alarms) != (None,) * 3:
        raise RulecError(
            "cv and a detector's threshold need held-out rows, and no_holdout has none"
        )
    if not isinstance(options.log, str | PathLike | None):
        raise RulecError(f"log must be a file's path, not {options.log!r}")
    n_aims = sum(values[name] is not None for name in ("recall", "false_alarms"))
    if n_aims > 1:
        raise RulecError("one threshold can meet a recall or a rate of false alarms, not both")
    if options.positive is not None and not n_aims:
        raise RulecError("a positive class needs a recall or a rate of false alarms to aim at")
    return replace(Options(**values), method=method)


def _of_windows(options: Options, method: str) -> dict[str, object]:
    unfit = {
        "a rising or a falling column": options.monotonic_cst,
        "a rule to start from": options.start,
        "smooth": options.smooth or None,
    }
    if names := [name for name, value in unfit.items() if value is not None]:
        raise RulecError(f"{names[0]} is for a table's own columns, not for a log's windows")
    assert options.window
    own = {"hop": int(options.hop or options.window // 2)}
    is_usual = method == "additive" and options.grammar is None
    return {**own, **({"grammar": WINDOW_GRAMMAR} if is_usual else {})}


def _check_loss(loss: object) -> None:
    """An expression is checked when it is parsed."""
    is_expression = isinstance(loss, str) and re.search(r"\b(value|target)\b|[(*]", loss)
    if not (loss is None or callable(loss) or is_expression):
        _check_choice("loss", loss, LOSSES)


def _check_choice(name: str, value: object, choices: tuple[str, ...] = ()) -> None:
    choices = choices or SETTINGS[name].choices
    if not isinstance(value, str) or value not in choices:
        hint = suggestion(str(value), choices) or f"; choose from {', '.join(choices)}"
        raise RulecError(f"unknown {name} {value!r}{hint}")


def _number(name: str, value: Any, setting: Setting) -> object:
    is_number = isinstance(value, Integral if setting.kind is int else Real)
    if not is_number or not setting.low <= value <= setting.high:
        kind = "a whole number" if setting.kind is int else "a number"
        most = f" to {setting.high:,}" if setting.high < inf else " up"
        raise RulecError(f"{name} must be {kind} from {setting.low}{most}, not {value!r}")
    return setting.kind(value)
