"""The words of the rule language, for written rules and for a grammar's terminals."""

import re
from typing import NamedTuple

from rulec.errors import Place, SourceError
from rulec.rule.node import Node

DEFAULTS_MARK = "// if missing or not finite:"
STRIDE_MARK = "// reductions take one sample in"
NAME = r"[^\W\d]\w*(?:\.\w+)*"
STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
COLUMN = r"`(?:[^`\\\n]|\\.)*`"
KEYWORDS = {word: word for word in ("if", "then", "else", "def", "not")} | {
    "and": "&&",
    "or": "||",
    "is": "=",
}
ASSIGNMENTS = ("=", "+=", "-=")
_LOOKALIKES = {"\u2264": "<=", "\u2265": ">=", "\u2260": "!=", "\u2212": "-", "\u00d7": "*"}
_LEXEME = re.compile(
    rf"""(?P<defaults>{re.escape(DEFAULTS_MARK)})
    |(?P<skip>\s+|(?://|\#)[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<indexed>[xXc]\s*\[\s*(?::\s*,\s*)?[0-9]{{1,9}}\s*\])
    |(?P<name>{NAME})
    |(?P<column>{COLUMN})
    |(?P<string>{STRING})
    |(?P<symbol>\*\*|&&|\|\||[-+<>=!]=|[-+*/%^<>=!~&|?:;,.(){{}}\[\]{"".join(_LOOKALIKES)}])""",
    re.VERBOSE,
)


class Lexeme(NamedTuple):
    kind: str
    """number, name, indexed, column, string, symbol, defaults or end; in a grammar also variable,
    or leaf (see `node`)."""
    text: str
    place: Place
    node: Node | None = None
    """The ready-made expression that a grammar's built-in symbol stands for."""

    def is_symbol(self, *texts: str) -> bool:
        return self.kind == "symbol" and self.text in texts


def lex(text: str, place: Place) -> list[Lexeme]:
    """Split text that begins at `place`. Keywords become symbols and quotes are removed."""
    lexemes, offset = [], 0
    while offset < len(text):
        here = place.shifted(offset)
        if not (match := _LEXEME.match(text, offset)):
            is_quote = text[offset] in "\"'`"
            problem = "is never closed" if is_quote else "is not part of the rule language"
            raise SourceError(here, f"{text[offset]!r} {problem}")
        kind, word, offset = str(match.lastgroup), match.group(), match.end()
        if kind == "name" and word.lower() in KEYWORDS:
            kind, word = "symbol", KEYWORDS[word.lower()]
        elif kind == "symbol":
            word = _LOOKALIKES.get(word, word)
        elif kind in ("string", "column"):
            word = unquote(word)
        if kind != "skip":
            lexemes.append(Lexeme(kind, word, here))
    return lexemes


def quote(text: str, mark: str = '"') -> str:
    """Text between marks, on one line, with nothing that a terminal would act on."""
    escaped = (
        f"\\{char}"
        if char in (mark, "\\")
        else char
        if char.isprintable()
        else f"\\u{{{ord(char):x}}}"
        for char in text
    )
    return f"{mark}{''.join(escaped)}{mark}"


def unquote(quoted: str) -> str:
    pattern = r"\\u\{([0-9a-f]{1,5}|10[0-9a-f]{4})\}|\\(.)"
    return re.sub(pattern, lambda match: match[2] or chr(int(match[1], 16)), quoted[1:-1])
