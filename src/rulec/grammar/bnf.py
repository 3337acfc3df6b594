""".bnf text to productions. What the terminals mean is decided later, against a table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lark import Lark, Token, Tree, UnexpectedInput

from rulec.errors import Place, RulecError, SourceError, suggestion
from rulec.files import decode, read_bytes, shipped
from rulec.grammar.ebnf import Item, expanded
from rulec.limits import MAX_SOURCE_CHARACTERS

_BNF = r"""
start: (EBNF | definition | FUNCTION | SPACE)*
definition: HEAD (SYMBOL | QUOTED | COLUMN | BARE | BAR | SPACE)*

HEAD.4: /<\w[\w\-.' ]{0,200}>[ \t\n]*::=/
EBNF.4: /^%ebnf\b/m
FUNCTION.4: /^[ \t]*def[ \t][^\n]*/m
SYMBOL.3: /<\w[\w\-.']{0,200}( [\w\-]{1,200}){0,9}>/
QUOTED.3: /"([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'/
COLUMN.3: /`([^`\\\n]|\\.)*`/
BARE.1: /\|\|(?!\|)|<|[^\s<|#"'`]+/
BAR: "|"
SPACE: /[^\S\n]+|\n/
%ignore /#[^\n]*/
"""


type Alternative = list[Item]


@dataclass(frozen=True)
class Grammar:
    """The first symbol is the start. Repeated alternatives stay, as weights."""

    name: str
    alternatives: dict[str, list[Alternative]]
    places: dict[str, Place]
    functions: list[Item]
    is_shipped: bool = False
    is_extended: bool = False
    """Whether it was read as EBNF."""

    @property
    def text(self) -> str:
        return next(iter(self.places.values())).text


def shipped_grammars() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("grammars").glob("*.bnf"))}


def load_grammar(name_or_path: str | Path) -> Grammar:
    """A shipped grammar by its name, the user's by its path, or a grammar's own text."""
    name = str(name_or_path)
    if "::=" in name:
        return parse_grammar(name, "grammar")
    known = shipped_grammars()
    short_name = name.removesuffix(".bnf")
    if short_name in known and (name == short_name or not Path(name).exists()):
        return _shipped_grammar(known[short_name])
    try:
        content = read_bytes(name, 4 * MAX_SOURCE_CHARACTERS)
    except RulecError as error:
        hint = suggestion(name, known) or f"; the shipped grammars are {', '.join(known)}"
        raise RulecError(f"{error}{hint}") from None
    return parse_grammar(decode(content, name), name)


@cache
def _shipped_grammar(path: Path) -> Grammar:
    return parse_grammar(path.read_text("utf-8"), path.stem, is_shipped=True)


@cache
def _parser() -> Lark:
    return Lark(_BNF, parser="lalr", lexer="basic")


def parse_grammar(
    text: str, name: str, is_shipped: bool = False, is_extended: bool = False
) -> Grammar:
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise RulecError(f"{name} is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.translate(str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''"))
    start = Place(name, text, 0)
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        offset = error.pos_in_stream or 0
        is_quote = text[offset : offset + 1] in ('"', "'", "`")
        message = "this quote is never closed" if is_quote else "expected `<symbol> ::= ...` here"
        raise SourceError(start.shifted(offset), message) from None
    tokens = list(tree.scan_values(lambda token: True))
    is_extended |= any(token.type == "EBNF" for token in tokens)
    quotes_brackets = any(token.type == "QUOTED" and token[1:-1] == "(" for token in tokens)
    grammar = Grammar(name, {}, {}, [], is_shipped, is_extended)

    def define(place: Place, body_of: Callable[[Item], list[Item]]) -> Item:
        own = Item("symbol", f"{symbol} ({len(grammar.places)})", place)
        grammar.places[own.text] = place
        grammar.alternatives[own.text] = _alternatives(own, body_of(own))
        return own

    for child in tree.children:
        if isinstance(child, Tree):
            head, *body = (_item(each, start) for each in child.children if isinstance(each, Token))
            symbol = head.text
            grammar.places.setdefault(symbol, head.place)
            known = grammar.alternatives.setdefault(symbol, [])
            known += _alternatives(
                head, expanded(body, define, quotes_brackets) if is_extended else body
            )
        elif child.type == "FUNCTION":
            grammar.functions.append(_item(child, start))
    if not grammar.alternatives:
        raise RulecError(f"{name} defines no symbol; a rule looks like `<e> ::= <feature> | ...`")
    return grammar


def _item(token: Token, start: Place) -> Item:
    place = start.shifted(token.start_pos or 0)
    if token.type in ("SYMBOL", "QUOTED"):
        return Item(token.type.lower(), token[1:-1], place)
    if token.type == "HEAD":
        return Item("symbol", token[1 : token.index(">")].strip(), place)
    if token.type == "BARE" and "::=" in token:
        raise SourceError(place, "the name before ::= must be in angle brackets, as <name>")
    return Item("bar" if token.type == "BAR" else "bare", str(token), place)


def _is_space(item: Item) -> bool:
    return item.kind == "bare" and item.text.isspace()


def _alternatives(head: Item, body: list[Item]) -> list[Alternative]:
    alternatives: list[Alternative] = []
    current: Alternative = []
    opener = head
    for item in [*body, None]:
        if item is not None and item.kind != "bar":
            if current or not _is_space(item):
                current.append(item)
            continue
        while current and _is_space(current[-1]):
            current.pop()
        # A bar may lead the first alternative, or both end one line and begin the next.
        if current:
            alternatives.append(current)
        elif item is None or (
            opener is not head
            and "\n" not in item.place.text[opener.place.offset : item.place.offset]
        ):
            hint = 'write "" for an empty one, and "|" for the bar itself'
            raise SourceError(opener.place, f"no alternative follows; {hint}")
        current, opener = [], item or opener
    return alternatives
