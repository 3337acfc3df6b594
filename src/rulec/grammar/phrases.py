"""The built-in symbols that stand for whole phrases: <linear> and <powers>."""

from collections.abc import Mapping, Sequence

from rulec.grammar.bnf import Grammar, parse_grammar
from rulec.rule.node import Node

LINEAR, POWERS, POSITIVE = "linear", "powers", "positive"
MOST_BASES = 12  # One product of more columns would leave no constants for the rest of a rule.
_LINEAR = """
<linear> ::= (<const> + <linear terms>)
<linear terms> ::= <const> * <feature> | <const> * <feature> + <linear terms>
                 | <const> * <feature> + <linear terms>
"""
_SOME_POWERS = "pow(<positive>, <const>) | pow(<positive>, <const>) * <powers>"
type Builtins = Mapping[str, Sequence[Node]]


def uses(grammar: Grammar, builtin: str) -> bool:
    """A grammar's own symbol of that name is not the built-in one."""
    items = (item for each in grammar.alternatives.values() for items in each for item in items)
    return builtin not in grammar.alternatives and any(
        item.kind == "symbol" and item.text == builtin for item in items
    )


def spelled_out(grammar: Grammar, builtins: Builtins) -> tuple[Grammar, Builtins]:
    """With productions for the phrases that the method does not fit as a whole."""
    text = _LINEAR * (LINEAR not in builtins and uses(grammar, LINEAR))
    if uses(grammar, POWERS):
        bases = {f"base {n}": [node] for n, node in enumerate(builtins.get(POSITIVE, ()))}
        product = " * ".join(f"pow(<{base}>, <const>)" for base in bases)
        text += f"\n<powers> ::= {product if 0 < len(bases) <= MOST_BASES else _SOME_POWERS}\n"
        builtins = {POSITIVE: [], **builtins, **bases}
    if text:
        whole = grammar.text + text
        grammar = parse_grammar(whole, grammar.name, grammar.is_shipped, grammar.is_extended)
    return grammar, builtins
