"""A rule as a Python function that needs only the standard library."""

import builtins
import keyword

from rulec.codegen.names import LIBM, Names
from rulec.codegen.templates import render
from rulec.rule.node import Node, branches, leads_with_minus, negated
from rulec.rule.operators import ATOM, CHOICE, COMPARISON, OR
from rulec.rule.piecewise import LOOKUP
from rulec.rule.rule import Rule, Step, scored_class
from rulec.rule.text import number_text
from rulec.rule.writer import wrapped
from rulec.table.cells import MISSING_WORDS
from rulec.translate.common import Translator

_HELPERS = "number finite text moment divide power curve steps".split()  # noqa: SIM905
_OWN_NAMES = ("math", "datetime", "row", "predict", "score", *"abcdefgh", *_HELPERS)
_TIME_PARTS = {"hour": "t.hour", "weekday": "t.isoweekday()", "month": "t.month"}


class _PythonWriter(Translator):
    def __init__(self, rule: Rule) -> None:
        super().__init__(rule)
        self.names = Names(*keyword.kwlist, *dir(builtins), *_OWN_NAMES)
        self.helpers: set[str] = set()
        self.definitions: dict[str, tuple[str, str]] = {}
        self.variables = {
            name: self.names.new("label" if name == "class" else name)
            for name in dict.fromkeys(step.name for step in rule.steps)
            if name != "score" and scored_class(name) is None
        }
        self.inputs = {c: self.names.new(self.features[c].name) for c in rule.used_columns}

    def _helper(self, name: str) -> str:
        self.helpers.add(name)
        return name

    def raw_input(self, column: int) -> str:
        """Text, or a number that is NaN where it is missing."""
        feature = self.features[column]
        if time := feature.time:
            cell = f"row[{self.features[time.column].name!r}]"
            part = _TIME_PARTS.get(time.kind, f"(t.date() - datetime.date({time.year}, 1, 1)).days")
            return f"{self._helper('moment')}({cell}, lambda t: {part})"
        if feature.categories:
            return f"{self._helper('text')}(row[{feature.name!r}])"
        self.helpers.add("finite")
        gaps = "".join(
            f", {g!r}" for g in (*feature.notation.gap_numbers, *feature.notation.gap_words)
        )
        return f"{self._helper('number')}(row[{feature.name!r}]{gaps})"

    def input(self, column: int) -> str:
        feature, raw = self.features[column], self.raw_input(column)
        return raw if feature.categories else self.finite(raw, feature.fill)

    def finite(self, value: str, otherwise: float) -> str:
        return f"{self._helper('finite')}({value}, {number_text(otherwise)})"

    def variable(self, name: str) -> str:
        index = scored_class(name)
        return self.variables.get(name, name) if index is None else f"score[{self._label(index)}]"

    def _label(self, index: float) -> str:
        return repr(self.rule.signature.classes[int(index)])

    def leaf(self, node: Node) -> str:
        match node.op:
            case "feature":
                return self.inputs[node.column]
            case "missing" if categories := self.features[node.column].categories:
                return f"({self.inputs[node.column]} not in {categories!r})"
            case "missing":
                return f"math.isnan({self.raw_input(node.column)})"
            case "category":
                return repr(self.category(node))
            case "label":
                return self._label(node.value)
            case "name":
                return self.variable(node.name)
            case "argmax":
                return "max(score, key=score.get)"
        return number_text(node.value)

    def symbol(self, op: str) -> str:
        return op if op in ("and", "or") else super().symbol(op)

    def written(self, node: Node) -> tuple[str, int]:
        match node.op, node.args:
            case "not", (test,):
                return f"(not {self.operand(test, 't', COMPARISON)})", ATOM
            case "if", (test, yes, no):
                taken = f"{self.operand(yes, 'n', OR)} if {self.operand(test, 't', OR)}"
                return f"{taken} else {self.operand(no)}", CHOICE
            case "div", (a, b) if not self.is_clear_of_zero(b):
                return f"{self._helper('divide')}({self.operand(a)}, {self.operand(b)})", ATOM
        return super().written(node)

    def table(self, node: Node) -> str:
        operand, *numbers = map(self.operand, node.args)
        form = "{}: {}" if node.op == LOOKUP else "({}, {})"
        entries = self.listed(map(form.format, numbers[::2], numbers[1::2], strict=True))
        if node.op == LOOKUP:
            return f"{{{entries}}}.get({operand}, 0)"
        return f"{self._helper(node.op)}({operand}, [{entries}])"

    def function_name(self, node: Node) -> str:
        if node.op == "abs":
            return "abs"
        if node.op in LIBM:
            return self._helper("power" if node.op == "pow" else node.op)
        if (key := f"{node.op} {node.name}") not in self.definitions:
            _, parameters, body = self.definition_of(node)
            name = self.names.new(
                {"min": "minimum", "max": "maximum"}.get(node.op, node.name or node.op)
            )
            outer, self.variables = self.variables, dict(zip(parameters, "abcdefgh", strict=False))
            letters = ", ".join(self.variables.values())
            text = f"def {name}({letters}):\n    return {self.expression(body)}"
            self.definitions[key], self.variables = (name, text), outer
        return self.definitions[key][0]

    def lines(self, step: Step) -> list[str]:
        sign = "+=" if step.adds else "="
        if step.adds and leads_with_minus(step.value):
            step, sign = step._replace(value=negated(step.value)), "-="

        def clause(head: str, value: Node) -> list[str]:
            lines = _bracketed(f"{self.variable(step.name)} {sign} ", self.operand(value), "")
            return [head, *(f"    {line}" for line in lines)] if head else lines

        def tested(word: str, test: Node, value: Node) -> list[str]:
            *first, last = _bracketed(f"{word} ", self.operand(test, "t"), ":")
            return [*first, *clause(last, value)]

        if step.guard is not None:
            return tested("if", step.guard, step.value)
        pairs, otherwise = branches(step.value)
        chain = (tested("elif" if n else "if", *pair) for n, pair in enumerate(pairs))
        return [
            *(line for each in chain for line in each),
            *clause("else:" * bool(pairs), otherwise),
        ]


def _bracketed(before: str, text: str, after: str) -> list[str]:
    lines = wrapped(f"{before}{text}{after}")
    return lines if len(lines) == 1 else wrapped(f"{before}({text}){after}")


def as_python(rule: Rule) -> str:
    writer, signature = _PythonWriter(rule), rule.signature
    body = [f"{name} = {writer.input(column)}" for column, name in writer.inputs.items()]
    if len(rule.score_names) > 1:  # In the classes' order, since the first of equals wins.
        body += wrapped(f"score = dict.fromkeys([{writer.listed(map(repr, signature.classes))}])")
    body += [line for step in rule.steps for line in writer.lines(step)]
    answer = writer.variable(rule.steps[-1].name)
    answer = answer if signature.classes else writer.finite(answer, signature.fallback)
    return render(
        "rule.py",
        helpers=writer.helpers,
        definitions=[text for _, text in writer.definitions.values()],
        body=[*body, f"return {answer}"],
        missing=" ".join(sorted({word.lower() for word in MISSING_WORDS} - {""} | {"none"})),
    ).rstrip()
