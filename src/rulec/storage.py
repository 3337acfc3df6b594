"""The model file: versioned JSON that holds data and no code. docs/model-format.md describes it."""

import hashlib
import json
import math
from dataclasses import asdict, replace
from typing import Any

from rulec.errors import RulecError
from rulec.files import PathLike, check_replaceable, read_bytes, write_atomically
from rulec.limits import MAX_HOP, MAX_MODEL_BYTES, MAX_NODES, MAX_WINDOW
from rulec.metrics import PER_CLASS, Metrics
from rulec.model import Details, Model, Point
from rulec.rule.node import Node, const, walk
from rulec.rule.operators import OPERATORS
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import Function, Rule, Step
from rulec.rule.signature import (
    TIME_PARTS,
    Channel,
    Clock,
    Feature,
    Notation,
    Signature,
    TimePart,
    Window,
)
from rulec.rule.verify import verify, verify_measure
from rulec.rule.window_operators import WINDOW_OPERATORS
from rulec.signals.channels import is_sound
from rulec.signals.evaluate import measures_of
from rulec.table.spread import SHARES, Spread
from rulec.table.table import positional_names

FORMAT, VERSION = "rulec model", 5
_FIELDS = {
    "feature": ("column",),
    "missing": ("column",),
    "category": ("column", "value"),
    "label": ("value",),
    "name": ("name",),
    "argmax": (),
}


def check_model_path(path: PathLike) -> None:
    """A model may replace an earlier model, but not a table or any other file."""
    check_replaceable(path, f'"{FORMAT}"')


def save(model: Model, path: PathLike) -> None:
    check_model_path(path)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in _document(model).items())
    write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")


def checksum_of(model: Model) -> str:
    """That of its file, or of the file that saving it would write."""
    return model.checksum or str(_document(model)["checksum"])


def _document(model: Model) -> dict[str, Any]:
    model = model.private()
    document = {
        "format": FORMAT,
        "version": VERSION,
        "signature": _signature_data(model.signature),
        "settings": model.settings,
        "n_rows": model.n_rows,
        "is_weighted": model.is_weighted,
        "baseline_error": model.baseline_error,
        "history": model.history,
        "spreads": [{"column": c, **spread._asdict()} for c, spread in model.spreads.items()],
        "held_out_by": model.held_out_by,
        "chosen": model.chosen,
        "front": list(map(_point_data, model.front, model.details, strict=True)),
    }
    return document | {"checksum": checksum(document)}


def _signature_data(signature: Signature) -> dict[str, Any]:
    plain = tuple(replace(item, measure=None) for item in signature.features)
    data = asdict(replace(signature, features=plain), dict_factory=_without_defaults)
    for own, item in zip(data["features"], signature.features, strict=True):
        own |= {"measure": _postfix(item.measure)} if item.measure else {}
    return data


def _without_defaults(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """A notation lists only what it knows, since a wide table has thousands."""
    defaults = vars(Notation()) | dict.fromkeys(("time", "measure", "window"))
    return {key: value for key, value in fields if key not in defaults or value != defaults[key]}


def checksum(document: dict[str, Any]) -> str:
    """Of the content, so that a formatter may lay the file out anew."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    canonical = json.dumps(json.loads(json.dumps(content), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _point_data(point: Point, details: Details) -> dict[str, Any]:
    rule = point.rule
    return {
        "training_error": point.training_error,
        "estimated_error": point.estimated_error,
        **details._asdict(),
        "functions": [f._asdict() | {"body": _postfix(f.body)} for f in rule.functions],
        "steps": [
            step._asdict()
            | {"value": _postfix(step.value), "guard": step.guard and _postfix(step.guard)}
            for step in rule.steps
        ],
        "shares": rule.shares,
    }


def _postfix(root: Node) -> list[Any]:
    def word(node: Node) -> Any:
        if node.op == "call":
            return [node.op, node.name, len(node.args)]
        if node.op in PIECEWISE:
            return [node.op, len(node.args) // 2]
        if node.op in _FIELDS:
            return [node.op, *(getattr(node, name) for name in _FIELDS[node.op])]
        return node.value if node.op == "const" else node.op

    return [word(node) for node in walk(root)][::-1]


def load(path: PathLike) -> Model:
    content = read_bytes(path, MAX_MODEL_BYTES)
    try:
        document = json.loads(content)
    except ValueError, RecursionError:
        problem = (
            "is cut short or damaged"
            if FORMAT.encode() in content[:100]
            else "is not a rulec model"
        )
        raise RulecError(f"{path} {problem}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise RulecError(f"{path} is not a rulec model")
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise RulecError(
            f"{path} has format version {version!r} and this rulec reads up to {VERSION}; "
            "a newer model needs a newer rulec"
        )
    try:
        if document.get("checksum") != checksum(document):
            raise RulecError("it was edited after it was saved")
        for migrate in (_from_version_1, _from_version_2)[int(document["version"]) - 1 :]:
            document = migrate(document)
        return _model(document)
    except RulecError as error:
        raise RulecError(f"{path} is damaged: {error}") from None
    except ValueError, TypeError, LookupError, OverflowError, RecursionError:
        raise RulecError(f"{path} is damaged: a field is missing or malformed") from None


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """It has no notations, and its categories stood for every spelling of a number."""
    signature = document["signature"]
    features = [
        item | {"notation": {"has_numbered_categories": bool(item["categories"])}}
        for item in signature["features"]
    ]
    has_names = [item["name"] for item in features] != positional_names(len(features))
    added = {"features": features, "has_names": has_names, "target_notation": {}}
    return document | {"signature": signature | added}


def _from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """It has no intervals or metrics, and its estimates all come from random rows."""
    front = [
        point | {"interval": None, "unnamed": [], "metrics": None} for point in document["front"]
    ]
    return document | {"front": front, "held_out_by": "random rows"}


def _typed[T](value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError
    return value


def _finite(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError
    return float(value)


def _strings(values: Any) -> tuple[str, ...]:
    return tuple(_typed(value, str) for value in _typed(values, list))


def _notation(data: dict[str, Any]) -> Notation:
    given = Notation(**data)
    if given.decimal_mark not in ("", ".", ","):
        raise ValueError
    return Notation(
        given.decimal_mark,
        _typed(given.unit, str),
        None if given.ceiling is None else _finite(given.ceiling),
        tuple(map(_finite, given.gap_numbers)),
        _strings(list(given.gap_words)),
        _typed(given.has_numbered_categories, bool),
    )


def _feature(data: dict[str, Any]) -> Feature:
    name, categories = _typed(data["name"], str), _strings(data["categories"])
    time = TimePart(**data["time"]) if "time" in data else None
    measure = _tree(data["measure"]) if "measure" in data else None
    return Feature(
        name, categories, _finite(data["fill"]), _notation(data["notation"]), time, measure
    )


def _channel(data: dict[str, Any], n_columns: int) -> Channel:
    channel = Channel(**{key: _typed(value, int) for key, value in data.items()})
    if channel.column not in range(n_columns) or not is_sound(channel):
        raise ValueError
    return channel


def _window(data: dict[str, Any]) -> Window:
    columns = tuple(map(_feature, data["columns"]))
    clock = data["clock"] and Clock(**data["clock"])
    window = Window(
        range(2, MAX_WINDOW + 1).index(_typed(data["length"], int)) + 2,
        range(1, MAX_HOP + 1).index(_typed(data["hop"], int)) + 1,
        columns,
        tuple(_channel(each, len(columns)) for each in data["channels"]),
        tuple(range(len(columns)).index(column) for column in data["breaks"]),
        clock
        and Clock(
            range(len(columns)).index(clock.column), _finite(clock.longest_step), clock.order
        ),
    )
    window = replace(window, stride=range(1, window.hop + 1).index(data["stride"]) + 1)
    is_plain = not window.hop % window.stride and not any(
        item.categories or item.time or item.measure for item in columns
    )
    if not (is_plain and window.channels) or (
        clock and clock.order not in (None, "", "dmy", "mdy")
    ):
        raise ValueError
    return window


def _verify_measures(model: Model) -> None:
    signature = model.signature
    if not signature.window:
        if any(item.measure for item in signature.features):
            raise ValueError
        return
    for column in model.spreads:
        item = signature.features[column]
        if item.measure is None or item.categories or item.time:
            raise ValueError
        verify_measure(item.measure, signature.source)
    measures_of(signature, list(model.spreads))


def _is_sound(time: TimePart, signature: Signature) -> bool:
    numbers = _typed(time.column, int), _typed(time.year, int)
    is_known = time.kind in TIME_PARTS and time.order in ("", "dmy", "mdy")
    return is_known and numbers[0] in range(len(signature.columns)) and numbers[1] in range(10_000)


def _model(document: dict[str, Any]) -> Model:
    data = document["signature"]
    signature = Signature(
        tuple(map(_feature, data["features"])),
        _typed(data["target"], str),
        tuple(c if isinstance(c, str | int) else _finite(c) for c in data["classes"]),
        _finite(data["fallback"]),
        _typed(data["has_names"], bool),
        _notation(data["target_notation"]),
        _window(data["window"]) if "window" in data else None,
    )
    if not signature.features or len(signature.classes) == 1:
        raise ValueError
    parts = signature.features[len(signature.columns) :]
    if not all(part.time and _is_sound(part.time, signature) for part in parts):
        raise ValueError
    model = Model(
        tuple(_point(item, signature) for item in document["front"]),
        tuple(_details(item, signature) for item in document["front"]),
        0,
        _typed(document["settings"], dict),
        _typed(document["n_rows"], int),
        _finite(document["baseline_error"]),
        {_typed(item["column"], int): _spread(item) for item in document["spreads"]},
        _typed(document["is_weighted"], bool),
        tuple(map(_finite, document["history"])),
        _typed(document["held_out_by"], str),
        document["checksum"],
    )
    if {column for point in model.front for column in point.rule.used_columns} != set(
        model.spreads
    ):
        raise ValueError
    _verify_measures(model)
    return model.at_point(_typed(document["chosen"], int))


def _spread(data: dict[str, Any]) -> Spread:
    if len(data["quantiles"]) != len(SHARES):
        raise ValueError
    return Spread(tuple(map(_finite, data["quantiles"])), _typed(data["is_whole"], bool))


def _point(data: dict[str, Any], signature: Signature) -> Point:
    steps = tuple(
        Step(
            _typed(step["name"], str),
            _tree(step["value"]),
            None if step["guard"] is None else _tree(step["guard"]),
            _typed(step["adds"], bool),
            _strings(step["notes"]),
        )
        for step in data["steps"]
    )
    functions = tuple(
        Function(_typed(item["name"], str), _strings(item["parameters"]), _tree(item["body"]))
        for item in data["functions"]
    )
    shares = tuple(tuple(map(_finite, row)) for row in data["shares"])
    rule = Rule(signature, steps, functions, shares)
    verify(rule)
    n_classes = len(signature.classes)
    if [len(row) for row in shares] != [n_classes] * n_classes and (shares or not rule.score_names):
        raise ValueError
    estimate = None if data["estimated_error"] is None else _finite(data["estimated_error"])
    return Point(rule, rule.size, _finite(data["training_error"]), estimate)


def _details(data: dict[str, Any], signature: Signature) -> Details:
    interval, metrics = data["interval"], data["metrics"]
    unnamed = tuple(range(len(signature.classes)).index(index) for index in data["unnamed"])
    return Details(
        interval and (_finite(interval[0]), _finite(interval[1])),
        unnamed,
        metrics and _metrics(_typed(metrics, dict), signature),
    )


def _metrics(data: dict[str, Any], signature: Signature) -> Metrics:
    def number(value: Any) -> float | None:
        return None if value is None else _finite(value)

    names = signature.class_names
    tables = {key: {name: number(data[key][name]) for name in names} for key in PER_CLASS if names}
    return {key: tables.get(key) or number(value) for key, value in data.items()}


def _tree(words: list[Any]) -> Node:
    if len(words) > MAX_NODES:
        raise RulecError(f"a rule may have at most {MAX_NODES:,} nodes")
    stack: list[Node] = []
    for word in words:
        if isinstance(word, int | float):
            node, arity = const(word), 0
        elif isinstance(word, str):
            node, arity = Node(word), (OPERATORS.get(word) or WINDOW_OPERATORS[word]).arity
        elif word[0] == "call":
            node, arity = Node("call", name=_typed(word[1], str)), _typed(word[2], int)
        elif word[0] in PIECEWISE:
            node, arity = Node(word[0]), 1 + 2 * _typed(word[1], int)
        else:
            given = dict(zip(_FIELDS[word[0]], word[1:], strict=True))
            column, name = _typed(given.get("column", 0), int), _typed(given.get("name", ""), str)
            node, arity = Node(word[0], (), _finite(given.get("value", 0)), column, name), 0
        stack.append(node._replace(args=tuple([stack.pop() for _ in range(arity)][::-1])))
    (root,) = stack
    return root
