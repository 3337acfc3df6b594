"""A rule as one SELECT. NULL stands for NaN, and is false in a test as NaN is."""

import re
from contextlib import suppress
from itertools import count

from rulec.codegen.names import LIBM
from rulec.errors import RulecError
from rulec.rule.node import (
    Node,
    apply,
    branches,
    chain,
    const,
    is_truth,
    joined,
    label,
    named,
    rewrite,
    size,
    walk,
)
from rulec.rule.operators import COMPARISON, OPERATORS, PREFIX, SUM
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import Rule, score_name, scored_class
from rulec.rule.signature import Feature, Label
from rulec.rule.writer import wrapped
from rulec.table.cells import TRUTH_VALUES
from rulec.translate.common import Translator, as_branches

_TABLE = "data"
_INFINITY = Node("infinity")
_MOST_REPEATED = 5  # Nodes. A larger operand that is needed twice gets a column of its own.
_MOST_NODES = 300  # In one column, to stay well within a database's limit on depth.
_SPELLINGS = {"and": "AND", "or": "OR", "eq": "=", "log": "ln", "pow": "power"}
_TIME_PARTS = {
    "hour": "CAST(strftime('%H', {cell}) AS REAL)",
    "weekday": "(strftime('%w', {cell}) + 6) % 7 + 1.0",
    "month": "CAST(strftime('%m', {cell}) AS REAL)",
    "days": "julianday(date({cell})) - julianday('{year:04}-01-01')",
}


def _quoted(text: str, mark: str) -> str:
    if re.search(r"[\x00-\x08\x0b-\x1f]", text):
        raise RulecError(f"SQL has no way to write {text!r}")
    return mark + text.replace(mark, 2 * mark) + mark


def _literal(value: Label) -> str:
    return _quoted(value, "'") if isinstance(value, str) else repr(value).upper()


class _SqlWriter(Translator):
    """Each name becomes a column, in the first layer of the query that has all that it reads."""

    def __init__(self, rule: Rule) -> None:
        super().__init__(rule)
        names = (*(feature.name for feature in self.features), rule.signature.target)
        self.taken = {name.casefold() for name in names}
        self.layers: list[list[str]] = []
        self.depths: dict[str, int] = {}
        self.known = {
            c: self._column(f"{self.features[c].name} read", self._input(self.features[c]), 0)
            for c in rule.used_columns
        }
        self.inputs = self.known | {
            c: self._column(
                f"{self.features[c].name} filled",
                f"COALESCE({self.known[c].name}, {self.features[c].fill!r})",
                1,
            )
            for c in rule.filled_columns
        }

    def fresh(self, stem: str) -> str:
        names = (f"{stem} {number}" if number > 1 else stem for number in count(1))
        name = next(name for name in names if name.casefold() not in self.taken)
        self.taken.add(name.casefold())
        return _quoted(name, '"')

    def _column(self, stem: str, text: str, depth: int) -> Node:
        name = self.fresh(stem)
        self.layers += [[] for _ in range(depth + 1 - len(self.layers))]
        self.layers[depth].append(f"{text} AS {name}")
        self.depths[name] = depth
        return named(name)

    def _input(self, feature: Feature) -> str:
        """NULL where it is missing. With its table's name, a misspelt column is an error."""
        source = self.features[feature.time.column] if feature.time else feature
        cell = f"{_TABLE}.{_quoted(source.name, chr(34))}"
        if feature.time:  # Without any zone, which strftime would convert.
            clock = f"substr({cell}, 1, CASE WHEN substr({cell}, 3, 1) = ':' THEN 5 ELSE 16 END)"
            return _TIME_PARTS[feature.time.kind].format(cell=clock, year=feature.time.year)
        if feature.categories:
            pairs = (
                f"WHEN {each} THEN {_literal(name)}"
                for name in feature.categories
                for each in _spellings(name, feature)
            )
            return f"CASE {cell}{self.spaced(['', *pairs, 'END'])}"
        number = f"CAST({cell} AS DOUBLE PRECISION)"
        tests = [f"{number} = {cell}", f"abs({number}) < 9e999"]
        tests += [f"{number} <> {code!r}" for code in feature.notation.gap_numbers]
        return self.spaced(
            [f"CASE WHEN {tests[0]}", *(f"AND {t}" for t in tests[1:]), f"THEN {number} END"]
        )

    def held(self, node: Node, stem: str = "part", most_nodes: int = _MOST_REPEATED) -> Node:
        if size(node) <= most_nodes:
            return node
        depth = max((self.depths[each.name] for each in walk(node) if each.op == "name"), default=0)
        return self._column(stem, self.operand(node), depth + 1)

    def lowered(self, root: Node, names: dict[str, Node], most_nodes: int = 1) -> Node:
        """In the operators that SQL has, of columns."""

        def lower(node: Node) -> Node:
            if node.op in ("feature", "missing"):
                own = (self.inputs if node.op == "feature" else self.known)[node.column]
                return own if node.op == "feature" else apply("ne", own, own)
            if node.op == "name":
                names[node.name] = self.held(names[node.name], self._stem(node.name), most_nodes)
                return names[node.name]
            if node.op == "argmax":
                return _argmax(
                    [lower(named(score_name(k))) for k in range(len(self.rule.signature.classes))]
                )
            if node.op in PIECEWISE:
                return as_branches(node, self.held(node.args[0]))
            if node.op in ("div", "log", "log10", "pow"):
                return self._with_pole(node)
            if (
                not node.args
                or node.op in (*LIBM, "abs")
                or (node.op != "call" and OPERATORS[node.op].symbol)
            ):
                return node
            _, parameters, body = self.definition_of(node)
            kinds = OPERATORS[node.op].takes if node.op in OPERATORS else "n" * len(parameters)
            args = (
                apply("ne", arg, const(0)) if kind == "t" and not is_truth(arg) else arg
                for kind, arg in zip(kinds, node.args, strict=True)
            )
            operands = dict(zip(parameters, map(self.held, args), strict=True))
            return self.lowered(body, operands, _MOST_REPEATED)

        return rewrite(root, lower)

    def _stem(self, name: str) -> str:
        index = scored_class(name)
        return name if index is None else f"score {self.rule.signature.classes[index]}"

    def _with_pole(self, node: Node) -> Node:
        """At a pole, SQL gives NULL or an error where the rule has an infinity."""
        operand = node.args[OPERATORS[node.op].pole]
        if node.op == "pow" or (operand.op == "const" and operand.value):
            return node
        args = tuple(map(self.held, node.args))
        infinite = apply("mul", args[0] if args[1:] else const(-1), _INFINITY)
        return apply("if", apply("eq", args[-1], const(0)), infinite, node._replace(args=args))

    def variable(self, name: str) -> str:
        return name

    def function_name(self, node: Node) -> str:
        return _SPELLINGS.get(node.op, node.op)

    def symbol(self, op: str) -> str:
        return _SPELLINGS.get(op) or super().symbol(op)

    def leaf(self, node: Node) -> str:
        match node.op:
            case "category":
                return _literal(self.category(node))
            case "label":
                return _literal(self.rule.signature.classes[int(node.value)])
            case "infinity":
                return "9e999"
        return node.name or repr(node.value)

    def converted(self, node: Node, kind: str) -> tuple[str, int]:
        is_counted = kind == "n" and is_truth(node)
        return super().converted(
            apply("if", node, const(1), const(0)) if is_counted else node, kind
        )

    def written(self, node: Node) -> tuple[str, int]:
        match node.op, node.args:
            case "ne", (a, b) if a == b and a.op == "name":
                return f"{a.name} IS NULL", COMPARISON
            case "ne", _:
                return self.written(apply("not", node._replace(op="eq")))
            case "not", (test,):
                return f"{self.operand(test, 't', SUM)} IS NOT TRUE", COMPARISON
            case "if", _:
                pairs, otherwise = branches(node)
                cases = (f"WHEN {self.operand(t, 't')} THEN {self.operand(v)}" for t, v in pairs)
                return (
                    f"CASE {self.spaced([*cases, f'ELSE {self.operand(otherwise)} END'])}",
                    PREFIX,
                )
        return super().written(node)


def _spellings(name: str, feature: Feature) -> list[str]:
    """A database may hold a category as a number, or a truth value as 0 or 1."""
    spellings = [_literal(name)]
    if name.lower() in TRUTH_VALUES:
        spellings.append(str(TRUTH_VALUES[name.lower()]))
    elif feature.notation.has_numbered_categories or re.fullmatch("0|-?[1-9][0-9]*", name):
        with suppress(ValueError, OverflowError):
            spellings += [repr(float(name))] * (round(float(name)) is not None)
    return spellings


def _argmax(scores: list[Node]) -> Node:
    """The first that is defined and that no later one beats."""
    pairs = []
    for index, score in enumerate(scores[:-1]):
        leads = apply(
            "not", joined("or", (apply("gt", other, score) for other in scores[index + 1 :]))
        )
        pairs.append(
            (apply("and", apply("eq", score, score), leads) if index else leads, label(index))
        )
    return chain(pairs, label(len(scores) - 1))


def as_sql(rule: Rule) -> str:
    writer, values = _SqlWriter(rule), dict[str, Node]()
    for step in rule.steps:
        value = writer.lowered(step.value, values)
        if step.guard is not None:
            otherwise = const(0) if step.adds else values[step.name]
            value = apply("if", writer.lowered(step.guard, values), value, otherwise)
        if step.adds:
            value = apply("add", writer.held(values[step.name], "sum", _MOST_NODES), value)
        values[step.name] = value
    answer = values[rule.steps[-1].name]
    if not rule.signature.classes:
        answer = writer.held(answer, "value", 1)
        is_finite = apply("lt", apply("abs", answer), _INFINITY)
        answer = apply("if", is_finite, answer, const(rule.signature.fallback))
    layers = [
        *filter(None, writer.layers),
        [f"{writer.operand(answer)} AS {writer.fresh('prediction')}"],
    ]
    lines = [f"-- A rule, generated by rulec. It reads a table or a view named {_TABLE}."]
    for number, columns in enumerate(layers, 1):
        is_last, source = number == len(layers), f"layer{number - 1}" if number > 1 else _TABLE
        lines.append(
            "SELECT *," if is_last else f"{'WITH ' * (number == 1)}layer{number} AS (SELECT *,"
        )
        for index, column in enumerate(columns, 1):
            lines += (f"    {line}" for line in wrapped(column + "," * (index < len(columns))))
        lines.append(
            f"FROM {source};" if is_last else f"FROM {source}){',' * (number < len(layers) - 1)}"
        )
    return "\n".join(lines)
