"""Productions as strings, with words that several symbols spell joined into whole words.

`x[:, <index>]`, `np.<function>` and `sex == <sex>` mean nothing piece by piece. Each becomes a
new symbol whose alternatives are the whole words. Digits stay apart: the kernel joins numbers.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator
from itertools import product
from typing import NamedTuple

from rulec.errors import Place, SourceError, suggestion
from rulec.grammar.bnf import Alternative, Grammar
from rulec.grammar.ebnf import Item
from rulec.limits import MAX_PRODUCTIONS
from rulec.rule.lexer import COLUMN, KEYWORDS, STRING, quote, unquote
from rulec.rule.signature import Signature
from rulec.rule.text import is_plain_name

_FIRST_MARK = 0xF0000  # Non-terminals are written as private-use characters.
MARK = "[\U000f0000-\U0010ffff]"
_MOST_WORDS = 20_000


class Spelling(NamedTuple):
    """An alternative's text, and where in the file each character came from."""

    text: str
    offsets: list[int]

    def part(self, start: int, end: int | None = None) -> Spelling:
        return Spelling(self.text[start:end], self.offsets[start:end])


def symbol_index(mark: str) -> int:
    return ord(mark) - _FIRST_MARK


class Speller:
    def __init__(
        self,
        grammar: Grammar,
        signature: Signature,
        builtins: Collection[str],
        count: Callable[[str], int | None],
    ) -> None:
        """`count` gives the size of a named GE_RANGE, such as dataset_n_vars."""
        self.origin = next(iter(grammar.places.values()))._replace(offset=0)
        self.names = list(dict.fromkeys([*grammar.alternatives, *builtins]))
        self.marks = {name: chr(_FIRST_MARK + index) for index, name in enumerate(self.names)}
        self.columns = {item.name for item in signature.features}
        self.categories = {name for item in signature.features for name in item.categories}
        self.strings = self.categories | set(signature.class_names)
        self.count = count
        self.n_productions = 0
        self.spellings = {
            index: [spelling for items in alternatives for spelling in self._spelled(items)]
            for index, alternatives in enumerate(grammar.alternatives.values())
        }
        self._words: dict[int, list[str] | None] = {}
        self._join_words()

    def place(self, offset: int) -> Place:
        return self.origin.shifted(offset)

    def spend(self, productions: int, offset: int) -> None:
        self.n_productions += productions
        if self.n_productions > MAX_PRODUCTIONS:
            message = f"a grammar may have at most {MAX_PRODUCTIONS:,} alternatives"
            raise SourceError(self.place(offset), message)

    def _spelled(self, items: Alternative) -> Iterator[Spelling]:
        offset = items[0].place.offset
        whole = "".join(item.text if item.kind == "bare" else "\0" for item in items)
        self.spend(1, offset)
        if match := re.fullmatch(r"GE_RANGE:\s*(\w+)", whole):
            count = int(match[1][:9]) if match[1].isdecimal() else self.count(match[1])
            if not count:
                known = "a number above 0, dataset_n_vars, dataset_n_is or dataset_n_os"
                raise SourceError(self.place(offset), f"GE_RANGE takes {known}")
            self.spend(count, offset)
            yield from (_at(str(number), offset) for number in range(count))
        elif name := self._as_name(whole):
            yield _at(name, offset)
        else:
            parts = [self._item(items, index) for index in range(len(items))]
            yield Spelling("".join(p.text for p in parts), [o for p in parts for o in p.offsets])

    def _as_name(self, text: str) -> str | None:
        """Text that is, as a whole, a column, class or category, in the quotes it needs."""
        if not re.search(r"[^\W\d]", text) or text.lower() in KEYWORDS or is_plain_name(text):
            return None
        return quote(text, "`") if text in self.columns else quote(text) * (text in self.strings)

    def _item(self, items: Alternative, index: int) -> Spelling:
        kind, text, place = items[index]
        if re.search(MARK, text):
            raise SourceError(place, "private-use characters cannot be part of a grammar")
        if kind == "symbol" and text in self.marks:
            return _at(self.marks[text], place.offset)
        if kind == "symbol" and not re.search(r" (and|or) ", text):
            hint = suggestion(f"<{text}>", [f"<{name}>" for name in self.names])
            raise SourceError(place, f"<{text}> is not defined{hint}")
        if kind == "quoted":
            if name := self._as_name(unquote(f"'{text}'")):
                return _at(name, place.offset)
            text = re.sub(r"\\[nt]|\\(?=[\"'])", lambda match: " " * len(match.group()), text)
            place = place.shifted(1)
        elif kind == "symbol":  # As in `a<b and c>d`.
            text = f"<{text}>"
        elif text.isspace() and any(map(_joins, items[index - 1 : index + 2 : 2])):
            is_by_keyword = any(i.text.lower() in KEYWORDS for i in items[index - 1 : index + 2])
            text = " " if is_by_keyword else ""
        return Spelling(text, list(range(place.offset, place.offset + len(text))))

    def words(self, symbol: int, level: int = 0) -> list[str] | None:
        """Everything a symbol derives, if that is a short list."""
        if symbol not in self._words:
            self._words[symbol] = None  # Stays so for a recursive or built-in symbol.
            words: list[str] = []
            for spelling in self.spellings.get(symbol, ()) if level < 20 else ():
                expansions = self._expansions(spelling.text, level + 1)
                if expansions is None or len(words := words + expansions) > _MOST_WORDS:
                    return None
            self._words[symbol] = words or None
        return self._words[symbol]

    def _expansions(self, text: str, level: int = 0) -> list[str] | None:
        choices = []
        for index, piece in enumerate(re.split(f"({MARK})", text)):
            if (words := self.words(symbol_index(piece), level) if index % 2 else [piece]) is None:
                return None
            choices.append(words)
        longest = sum(max(map(len, words)) for words in choices)
        if math.prod(map(len, choices)) > _MOST_WORDS or longest > 200:
            return None
        return ["".join(pieces) for pieces in product(*choices)]

    def _marks_of(self, is_wanted: Callable[[str], object]) -> str:
        """A pattern for the symbols all of whose words pass a test."""
        marks = (
            chr(_FIRST_MARK + symbol)
            for symbol in self.spellings
            if (words := self.words(symbol)) and all(map(is_wanted, words))
        )
        return f"[{''.join(marks)}\uffff]"

    def _is_category(self, word: str) -> bool:
        is_bare = word in self.categories and word not in self.columns and is_plain_name(word)
        return is_bare or bool(re.fullmatch(STRING, word))

    def _join_words(self) -> None:
        finite = self._marks_of(lambda _: True)
        letters = self._marks_of(re.compile(r"[\w.]*").fullmatch)
        equality = self._marks_of(re.compile(r"[!=]?=").fullmatch)
        piece = rf"(?:(?<=[0-9]|{letters})[eE][-+](?=[0-9]|{letters})|[\w.]|{letters})"
        word = rf"{piece}++(?:\s*\[(?:[^\]\[{MARK[1:-1]}]|{finite})*+\])?"
        category = rf"{STRING}|{self._marks_of(self._is_category)}"
        test = rf"(?:{word}|{COLUMN}|{finite})\s*+(?:[!=]?=|{equality})\s*+(?:{category})"
        pattern = re.compile(rf"(?!class\b){test}|{STRING}|{COLUMN}|{word}")
        for symbol, spellings in list(self.spellings.items()):
            self.spellings[symbol] = [self._joined(spelling, pattern) for spelling in spellings]

    def _joined(self, spelling: Spelling, pattern: re.Pattern[str]) -> Spelling:
        for match in reversed(list(pattern.finditer(spelling.text))):
            text, offset = match.group(), spelling.offsets[match.start()]
            marks = re.findall(MARK, text)
            if len(text) < 2 or not marks or re.sub(MARK, "", text).lower() in KEYWORDS:
                continue
            pieces = [
                re.sub(MARK, "", text),
                *(w for m in marks for w in self.words(symbol_index(m)) or ()),
            ]
            if re.fullmatch(r"[0-9.]*", "".join(pieces)):
                continue
            if (words := self._expansions(text)) is None:
                raise SourceError(self.place(offset), f"this spells over {_MOST_WORDS:,} words")
            self.spend(len(words), offset)
            self.spellings[len(self.names)] = [_at(word, offset) for word in words]
            before, after = spelling.part(0, match.start()), spelling.part(match.end())
            spelling = Spelling(
                before.text + chr(_FIRST_MARK + len(self.names)) + after.text,
                [*before.offsets, offset, *after.offsets],
            )
            self.names.append("")
        return spelling


def _at(text: str, offset: int) -> Spelling:
    return Spelling(text, [offset] * len(text) or [offset])


def _joins(item: Item) -> bool:
    """Spaces beside a quoted terminal only set it apart; they are not part of the sentence."""
    return item.kind == "quoted"
