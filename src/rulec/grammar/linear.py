"""The built-in symbol <linear>: a fitted weighted sum."""

from rulec.grammar.bnf import Grammar, parse_grammar

LINEAR = "linear"
_SPELLED_OUT = """
<linear> ::= (<const> + <linear terms>)
<linear terms> ::= <const> * <feature> | <const> * <feature> + <linear terms>
                 | <const> * <feature> + <linear terms>
"""


def uses_linear(grammar: Grammar) -> bool:
    """A grammar's own symbol of that name is not the built-in one."""
    items = (item for each in grammar.alternatives.values() for items in each for item in items)
    return LINEAR not in grammar.alternatives and any(
        item.kind == "symbol" and item.text == LINEAR for item in items
    )


def with_linear_spelled_out(grammar: Grammar) -> Grammar:
    """For a method that evolves which columns a sum has, as it does all else."""
    if not uses_linear(grammar):
        return grammar
    whole = grammar.text + _SPELLED_OUT
    return parse_grammar(whole, grammar.name, grammar.is_shipped, grammar.is_extended)
