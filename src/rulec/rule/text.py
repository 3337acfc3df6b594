"""A rule as the text that `rulec show` prints."""

import math
import re
from collections.abc import Collection

from rulec.rule.lexer import DEFAULTS_MARK, KEYWORDS, NAME, STRIDE_MARK, quote
from rulec.rule.node import Node
from rulec.rule.operators import BY_CALL_NAME
from rulec.rule.rule import CLASS, SCORE, VALUE, Rule, scored_class
from rulec.rule.signature import TIME_PARTS, Signature, Window
from rulec.rule.window_operators import SCALED
from rulec.rule.writer import Writer

RESERVED = frozenset({VALUE, CLASS, SCORE, "missing", "argmax"})


def number_text(value: float) -> str:
    """The shortest text that reads back as the same double."""
    return repr(float(value)).removesuffix(".0")


def is_plain_name(name: str) -> bool:
    return bool(re.fullmatch(NAME, name)) and name.isprintable() and name.lower() not in KEYWORDS


class TextWriter(Writer):
    def __init__(self, signature: Signature, variables: Collection[str] = ()) -> None:
        self.signature, self.variables = signature, variables

    def column_name(self, column: int) -> str:
        name = self.signature.features[column].name
        is_taken = "." in name or any(name in n for n in (RESERVED, BY_CALL_NAME, self.variables))
        return name if is_plain_name(name) and not is_taken else quote(name, "`")

    def class_name(self, class_index: int) -> str:
        return quote(str(self.signature.classes[class_index]))

    def leaf(self, node: Node) -> str:
        match node.op:
            case "feature":
                return self.column_name(node.column)
            case "missing":
                return f"missing({self.column_name(node.column)})"
            case "category":
                return quote(self.signature.features[node.column].categories[int(node.value)])
            case "label":
                return self.class_name(int(node.value))
            case "name":
                return self.variable(node.name)
            case "argmax":
                return f"argmax({SCORE})"
        return self._pi if node.value == math.pi else number_text(node.value)

    @property
    def _pi(self) -> str:
        names = [item.name for item in self.signature.features]
        is_taken = "pi" in [*names, *self.signature.class_names, *self.variables]
        return number_text(math.pi) if is_taken else "pi"

    def function_name(self, node: Node) -> str:
        """A user's function may have taken an operator's name."""
        return node.name or "np." * (node.op in self.variables) + node.op

    def variable(self, name: str) -> str:
        index = scored_class(name)
        return name if index is None else f"{SCORE}[{self.class_name(index)}]"


def rule_text(rule: Rule) -> str:
    if rule.signature.window:
        return "\n".join(
            [rule_text(rule.written), *_window_legend(rule.written, rule.signature.window)]
        )
    variables = {step.name for step in rule.steps} | {f.name for f in rule.functions}
    writer = TextWriter(rule.signature, variables)
    lines = [
        f"def {function.name}({', '.join(function.parameters)}) = "
        f"{writer.expression(function.body)};"
        for function in rule.functions
    ]
    lines += [line for step in rule.steps for line in writer.statement(step)]
    return "\n".join(
        [*lines, *_defaults(rule, writer), *_gap_codes(rule, writer), *_legend(rule, writer)]
    )


def _window_legend(written: Rule, window: Window) -> list[str]:
    used = {node.op for node in written.nodes()}
    return [
        f"// windows of {window.length} samples, one every {window.hop}; "
        "a missing sample repeats the one before it, if any",
        *[f"{STRIDE_MARK} {window.stride}"] * (window.stride > 1),
        *[f"// {SCALED}(x, low, high) runs from -1 at low to 1 at high"] * (SCALED in used),
        *["// frequencies are in cycles a sample"] * bool(used & {"band", "energy"}),
    ]


def _legend(rule: Rule, writer: TextWriter) -> list[str]:
    """Only a weekday's number needs one."""
    times = {column: rule.signature.features[column].time for column in rule.used_columns}
    weekdays = (column for column, time in times.items() if time and time.kind == "weekday")
    return [f"// {writer.column_name(c)} is {TIME_PARTS['weekday']}" for c in weekdays]


def _gap_codes(rule: Rule, writer: TextWriter) -> list[str]:
    names: dict[float, list[str]] = {}
    for column in rule.used_columns:
        for code in rule.signature.features[column].gap_numbers:
            names.setdefault(code, []).append(writer.column_name(column))
    return [
        f"// {number_text(code)} is missing in {', '.join(each)}" for code, each in names.items()
    ]


def _defaults(rule: Rule, writer: TextWriter) -> list[str]:
    """Comment lines giving what stands in for a missing input or a non-finite answer."""
    pairs = [
        f"{writer.column_name(column)} = {number_text(rule.signature.features[column].fill)}"
        for column in rule.filled_columns
    ]
    if not rule.signature.classes:
        pairs.append(f"{VALUE} = {number_text(rule.signature.fallback)}")
    lines: list[str] = []
    for pair in pairs:
        if lines and len(lines[-1]) + len(pair) < 90:
            lines[-1] += f", {pair}"
        else:
            lines.append(f"{DEFAULTS_MARK} {pair}")
    return lines
