"""A rule's statements, inputs and names in C."""

from contextlib import suppress
from typing import NamedTuple

from rulec.codegen.expression import CWriter, Real
from rulec.codegen.names import Names, comment_text
from rulec.errors import UnfitError
from rulec.rule.node import Node
from rulec.rule.rule import CLASS, SCORE, VALUE, Rule, scored_class
from rulec.rule.signature import TIME_PARTS
from rulec.rule.text import number_text
from rulec.table.spread import Spread

_TINY = 1.2e-38  # The least normal float.


class Member(NamedTuple):
    name: str
    note: str


class RuleWriter(CWriter):
    def __init__(self, rule: Rule, real: Real, prefix: str) -> None:
        public = (
            f"{prefix}_{name}"
            for name in (
                "predict",
                "predict_proba",
                "score",
                "scores",
                "label",
                "self_test",
                "out_of_range",
                "push",
                "reset",
                "state",
                "take",
                "measure",
                "answer",
            )
        )
        super().__init__(
            real,
            prefix,
            rule.functions,
            Names(*public, SCORE, f"{prefix.upper()}_MISSING", f"{prefix.upper()}_THRESHOLD"),
        )
        self.rule, self.macro = rule, prefix.upper()
        features = rule.signature.features
        self.features = [
            self.member("MEASURE" if item.measure else "FEATURE", item.name, self._use(column))
            for column, item in enumerate(features)
        ]
        self.classes = [self.member("CLASS", name) for name in rule.signature.class_names]
        self.categories = {
            column: [
                self.member("CATEGORY", f"{item.name}_{name}", shown=name)
                for name in item.categories
            ]
            for column, item in enumerate(features)
            if item.categories
        }
        for name in dict.fromkeys(step.name for step in rule.steps):
            if (index := scored_class(name)) is not None:
                self.variables[name] = f"{SCORE}[{self.classes[index].name}]"
            else:
                stem = "class_index" if name == CLASS else name
                self.variables[name] = name if name == SCORE else self.names.new(stem)
        read = sorted({node.column for node in rule.nodes() if node.op == "feature"})
        self.inputs = {column: self.names.new(features[column].name) for column in read}

    def _use(self, column: int) -> str:
        if column in self.rule.filled_columns:
            feature = self.rule.signature.features[column]
            codes = (c for c in feature.gap_numbers if self.gap_literal(column, c))
            gaps = " or ".join(["missing", *map(number_text, codes)])
            meaning = f"{TIME_PARTS[feature.time.kind]}; " if feature.time else ""
            return f"used; {meaning}{number_text(feature.fill)} if {gaps}"
        return "used" if column in self.rule.used_columns else ""

    def member(self, kind: str, text: str, note: str = "", shown: str | None = None) -> Member:
        """An enumerator, with the user's own spelling beside it where that differs."""
        name, shown = (
            self.names.new(text, f"{self.macro}_{kind}_"),
            text if shown is None else shown,
        )
        spelling = "" if name.endswith(f"_{shown.upper()}") else f'"{shown}"'
        return Member(name, comment_text(": ".join(filter(None, (spelling, note)))))

    def leaf(self, node: Node) -> str:
        match node.op:
            case "feature":
                return self.inputs[node.column]
            case "missing":
                return self.is_missing(self.input(node.column))
            case "category":
                return f"({self.real.name}){self.categories[node.column][int(node.value)].name}"
            case "label":
                return self.classes[int(node.value)].name
            case "argmax":
                leads = self.infix("gt", f"{SCORE}[k]", "top")
                search = (
                    "    int best = 0;\n"
                    f"    {self.real.name} top = {SCORE}[0];\n"
                    f"    for (int k = 1; k < {self.macro}_N_CLASSES; k++) {{\n"
                    f"        if ({leads}) {{\n"
                    "            best = k;\n"
                    f"            top = {SCORE}[k];\n"
                    "        }\n"
                    "    }\n"
                    "    return best;"
                )
                name = self.helper("int", "argmax", f"const {self.real.name} *{SCORE}", search)
                return f"{name}({SCORE})"
        return super().leaf(node)

    def enums(self) -> list[tuple[str, list[Member]]]:
        features, gap = self.rule.signature.features, self.missing_value
        enums = [
            (
                f"Positions in x. Pass {gap} for a missing value. Only used ones are read.",
                self.features,
            )
        ]
        enums += [("The classes.", self.classes)] * bool(self.classes)
        for column, members in self.categories.items():
            enums.append(
                (
                    comment_text(f"Codes for {features[column].name}. Pass {gap} for any other."),
                    members,
                )
            )
        return enums

    @property
    def missing_value(self) -> str:
        return "NAN"

    def is_finite(self, value: str) -> str:
        return f"isfinite({value})"

    def is_missing(self, value: str) -> str:
        return f"!{self.is_finite(value)}".removeprefix("!!")

    def gap_literal(self, column: int, code: float) -> str | None:
        """None for a code that the type cannot hold, and so that nobody can pass."""
        with suppress(UnfitError):
            return self.real.literal(code)
        return None

    def input(self, column: int) -> str:
        """With the table's own gap codes read as missing."""
        value = f"x[{self.features[column].name}]"
        for code in self.gap_literals(column):
            value = f"{self.gap_helper()}({value}, {code})"
        return value

    def input_literal(self, column: int, value: float) -> str:
        return self.real.literal(0 if abs(value) < _TINY and self.real.suffix else value)

    def gap_literals(self, column: int) -> list[str]:
        codes = self.rule.signature.features[column].gap_numbers
        return list(filter(None, (self.gap_literal(column, code) for code in codes)))

    def range_test(self, column: int, spread: Spread) -> tuple[str, str, str, list[str]]:
        """An input, its least and greatest training value, and the numbers that mean missing."""
        low, high = (self.input_literal(column, spread.quantiles[end]) for end in (0, -1))
        gaps = self.gap_literals(column) + [self.missing_value] * (self.real.name == "int32_t")
        return f"x[{self.features[column].name}]", low, high, gaps

    def gap_helper(self) -> str:
        real = self.real.name
        body = f"return {self.infix('eq', 'a', 'code')} ? ({real}){self.missing_value} : a;"
        return self.helper(real, "unless_gap", f"{real} a, {real} code", body)

    def filled(self, value: str, column: int | None) -> str:
        """An input, or with None a regression's answer, with its stand-in if it is not finite."""
        real, signature = self.real, self.rule.signature
        parameters = f"{real.name} a, {real.name} otherwise"
        finite = self.helper(
            real.name, "finite", parameters, f"return {self.is_finite('a')} ? a : otherwise;"
        )
        fill = signature.fallback if column is None else signature.features[column].fill
        return f"{finite}({value}, {real.literal(fill)})"

    def scores(self) -> list[str]:
        """What each class's is, for the caller's array."""
        names = list(map(self.variable, self.rule.score_names))
        return [self.real.literal(0), *names] if len(names) == 1 else names

    def softmax(self) -> tuple[str, str]:
        """Class k's odds against the likeliest, whose score is `top`; and its share of `total`."""
        exp = self.real.library_name("exp")
        zero, one = map(self.real.literal, (0, 1))
        is_behind = self.infix("le", lead := self.infix("sub", "p[k]", "top"), zero)
        return (
            f"(k == likeliest) ? {one} : (({is_behind}) ? {exp}({lead}) : {zero})",
            "p[k] / total",
        )

    def body(self) -> tuple[list[str], str]:
        """The statements, and the expression to return."""
        real = self.real
        lines = [] if self.rule.used_columns else ["(void)x;"]
        for column, name in self.inputs.items():
            value = self.input(column)
            value = self.filled(value, column) if column in self.rule.filled_columns else value
            lines.append(f"const {real.name} {name} = {value};")
        declared = {step.name for step in self.rule.steps if scored_class(step.name) is not None}
        if declared:
            lines.append(f"{real.name} {SCORE}[{self.macro}_N_CLASSES];")
        lines += [""] * bool(lines)
        for step in self.rule.steps:
            kind = "int " if step.name == CLASS else f"{real.name} "
            lines += self.statement(step, "" if step.name in declared else kind)
            declared.add(step.name)
        return lines, self.variable(CLASS) if self.classes else self.filled(
            self.variable(VALUE), None
        )
