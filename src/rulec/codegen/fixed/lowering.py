"""A rule in the few operators that the integer export has."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count

from rulec.errors import RulecError, UnfitError
from rulec.rule.node import Node, apply, const, joined, named, rewrite, walk
from rulec.rule.operators import OPERATORS
from rulec.rule.parser import parse_rule
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import Function, Rule, Step
from rulec.rule.signature import Signature
from rulec.rule.simplify import simplify

_NATIVE = {"min", "max", "clamp", "abs", "sqrt", "log2", "exp", "sin", "floor", *PIECEWISE}
# Any other operator without a symbol is spelled out from its C. These keep intermediates small.
_DEFINITIONS = """
def int_log(a) = 0.6931471805599453 * log2(a);
def int_log10(a) = 0.3010299956639812 * log2(a);
def int_cos(a) = sin(a + 1.5707963267948966);
def int_tan(a) = sin(a) / cos(a);
def int_pow(a, b) = exp(b * log(a));
def int_xor(a, b) = !a != !b;
def fade(a) = (1 - a) / (1 + a);
def int_tanh(a) = sign(a) * fade(exp(-2 * min(abs(a), 12)));
def int_sigmoid(a) = 0.5 + 0.5 * tanh(0.5 * a);
def half_angle(a) = a / (1 + sqrt(1 + a * a));
def series(a, b) = a * (2 - b * (2 / 3 - b * (2 / 5 - b * (2 / 7 - b * (2 / 9)))));
def small_atan(a) = series(a, a * a);
def unfolded(a, b) = abs(a) > 1 ? sign(a) * 1.5707963267948966 - b : b;
def int_atan(a) = unfolded(a, small_atan(half_angle(a / max(a * a, 1))));
def int_asin(a) = 2 * atan(a / (1 + sqrt(1 - a * a)));
def int_acos(a) = 1.5707963267948966 - asin(a);
def reflected(a, b) = b < 0 ? 3.141592653589793 - a : a;
def half_tangent(a, b) = a == 0 ? 0 : a / (abs(b) + sqrt(a * a + b * b));
def int_atan2(a, b) = (a < 0 ? -1 : 1) * reflected(2 * atan(half_tangent(abs(a), b)), b);
// Rounding may leave a whole quotient a little short.
def int_mod(a, b) = a - b * floor(a / b + 0.00001);
"""


@cache
def definition(name: str) -> Function:
    """One of the functions above, or else an operator's C as a function in the rule language."""
    text = _DEFINITIONS
    if f"def {name}(" not in text:
        operator = OPERATORS[name.removeprefix("int_")]
        name = f"c_{operator.name}"
        text = f"def {name}({', '.join('abc'[: operator.arity])}) = {operator.c};"
    arity = text.partition(f"def {name}(")[2].partition(")")[0].count(",") + 1
    rule = parse_rule(f"{text} value = {name}({', '.join('1' * arity)})", Signature((), ""))
    return rule.functions[-1]


def _definition_of(name: str) -> Function:
    """Its C may call the library function of the same name, which has no meaning in integers."""
    with suppress(RulecError):
        function = definition(f"int_{name}")
        if all(node.op != name for node in walk(function.body)):
            return function
    raise UnfitError(f"{name} has no form in integers")


def lowered(rule: Rule) -> Rule:
    """Functions are spelled out. An operand that is needed twice gets a step of its own."""
    steps: list[Step] = []
    taken = {step.name for step in rule.steps}
    names = (name for number in count(1) if (name := f"part{number}") not in taken)
    users = {function.name: function for function in rule.functions}

    def held(node: Node) -> Node:
        if not node.args:
            return node
        steps.append(Step(next(names), node))
        return named(steps[-1].name)

    def spelled_out(function: Function, args: tuple[Node, ...], is_users: bool) -> Node:
        mentions = [node.name for node in walk(function.body) if node.op == "name"]
        operands = {
            name: held(arg) if mentions.count(name) > 1 else arg
            for name, arg in zip(function.parameters, args, strict=True)
        }
        return rewrite(
            function.body, lambda n: operands[n.name] if n.op == "name" else lower(n, is_users)
        )

    def lower(node: Node, is_users: bool = True) -> Node:
        if node.op == "call":
            return spelled_out(
                users[node.name] if is_users else definition(node.name), node.args, is_users
            )
        if node.op == "pow" and node.args[1].op == "const" and node.args[1].value in range(-8, 9):
            base, power = held(node.args[0]), int(node.args[1].value)
            product = joined("mul", [const(1), *[base] * abs(power)])
            return product if power >= 0 else apply("div", const(1), product)
        if not node.args or node.op in _NATIVE or OPERATORS[node.op].symbol:
            return node
        return spelled_out(_definition_of(node.op), node.args, False)

    for step in rule.steps:
        step = step.mapped(lambda root: simplify(rewrite(simplify(root), lower)))
        steps.append(step)
    return replace(rule, steps=tuple(steps), functions=())
