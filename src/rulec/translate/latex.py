"""A rule as an `align*` environment of amsmath."""

import math

from rulec.rule.node import Node, branches, is_truth
from rulec.rule.operators import ATOM, PREFIX, PRODUCT
from rulec.rule.rule import Rule, Step, scored_class
from rulec.rule.text import number_text
from rulec.rule.writer import Writer, wrapped

_ESCAPES = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_SYMBOLS = {"mul": r"\cdot", "le": r"\le", "ge": r"\ge", "eq": "=", "ne": r"\ne"} | {
    "and": r"\land",
    "or": r"\lor",
    "not": r"\lnot ",
}
_FUNCTIONS = {name: f"\\{name}" for name in ("min", "max", "exp", "sin", "cos", "tan", "tanh")} | {
    "log": r"\ln",
    "log2": r"\log_2",
    "log10": r"\log_{10}",
    "atan": r"\arctan",
    "asin": r"\arcsin",
    "acos": r"\arccos",
}


def _text(text: str, command: str = "text") -> str:
    escaped = (_ESCAPES.get(char, char if char.isprintable() else " ") for char in text)
    return f"\\{command}{{{''.join(escaped)}}}"


class _LatexWriter(Writer):
    def __init__(self, rule: Rule) -> None:
        self.signature = rule.signature

    def variable(self, name: str) -> str:
        if (index := scored_class(name)) is None:
            return _text(name, "textit")
        return f"{_text('score', 'textit')}_{{{_text(self.signature.class_names[index])}}}"

    def leaf(self, node: Node) -> str:
        feature = self.signature.features[node.column]
        match node.op:
            case "feature":
                return _text(feature.name)
            case "missing":
                return rf"\operatorname{{missing}}({_text(feature.name)})"
            case "category":
                return _text(feature.categories[int(node.value)], "textsf")
            case "label":
                return _text(self.signature.class_names[int(node.value)], "textsf")
            case "name":
                return self.variable(node.name)
            case "argmax":
                return r"\arg\max_k \textit{score}_k"
        if node.value == math.pi:
            return r"\pi"
        digits, _, power = number_text(node.value).partition("e")
        return rf"{digits} \times 10^{{{int(power)}}}" if power else digits

    def function_name(self, node: Node) -> str:
        return _FUNCTIONS.get(node.op) or _text(node.name or node.op)

    def symbol(self, op: str) -> str:
        return _SYMBOLS.get(op) or super().symbol(op)

    def converted(self, node: Node, kind: str) -> tuple[str, int]:
        """A truth value that counts as a number goes in Iverson's brackets."""
        text, precedence = self.written(node)
        if kind == "n" and is_truth(node):
            return f"[{text}]", ATOM
        return text, PRODUCT if node.op == "const" and r"\times" in text else precedence

    def written(self, node: Node) -> tuple[str, int]:
        """Braces hold no line break, so what is inside them is written whole."""
        whole = self.expression
        match node.op, node.args:
            case "div", (a, b):
                return rf"\frac{{{whole(a)}}}{{{whole(b)}}}", PREFIX
            case "sqrt", (a,):
                return rf"\sqrt{{{whole(a)}}}", PREFIX
            case "abs", (a,):
                return rf"\lvert {whole(a)} \rvert", ATOM
            case "floor", (a,):
                return rf"\lfloor {whole(a)} \rfloor", ATOM
            case "square" | "pow", (base, *power):
                raised = whole(power[0]) if power else 2
                return f"{self.operand(base, 'n', ATOM)}^{{{raised}}}", PREFIX
            case "if", _:
                pairs, otherwise = branches(node)
                rows = [rf"{{{whole(v)}}} & \text{{if }} {whole(t, 't')}" for t, v in pairs]
                rows.append(rf"{{{whole(otherwise)}}} & \text{{otherwise}}")
                return r"\begin{cases} " + r" \\ ".join(rows) + r" \end{cases}", 1
        return super().written(node)

    def table(self, node: Node) -> str:
        operand, *numbers = map(self.expression, node.args)
        rows = r" \\ ".join(" & ".join(numbers[first::2]) for first in (0, 1))
        matrix = rf"\left[\begin{{smallmatrix}} {rows} \end{{smallmatrix}}\right]"
        return rf"\operatorname{{{node.op}}}({operand}; {matrix})"

    def rows(self, step: Step) -> list[str]:
        sign = r"\mathrel{{+}{=}}" if step.adds else "="
        first, *rest = wrapped(
            f"{self.variable(step.name)} &{sign} {self.operand(step.value)}", 130
        )
        rows = [first, *(rf"&\quad {line.strip()}" for line in rest)]
        if step.guard is not None:
            rows[-1] += rf" \quad \text{{if }} {self.expression(step.guard, 't')}"
        return rows


def as_latex(rule: Rule) -> str:
    writer = _LatexWriter(rule)
    rows = [
        f"{_text(name)}({', '.join(map(writer.variable, parameters))}) &= {writer.expression(body)}"
        for name, parameters, body in rule.functions
    ]
    rows += [row for step in rule.steps for row in writer.rows(step)]
    return "\n".join([r"\begin{align*}", " \\\\\n".join(rows), r"\end{align*}"])
