"""EBNF's groups and its `?`, `*` and `+`, as symbols of plain BNF.

The same signs are terminals of the rule language, so each is judged by what stands beside it.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rulec.errors import Place, SourceError
from rulec.limits import MAX_DEPTH

_POSTFIXES = ("?", "*", "+")
_AFTER_POSTFIX = re.compile(r"\s|[),;}]|\.(?![0-9])")  # No operand begins so.


class Item(NamedTuple):
    kind: str
    """symbol (a non-terminal), quoted, bar, or bare (spaces included)."""
    text: str
    place: Place

    def is_bare(self, *texts: str) -> bool:
        return self.kind == "bare" and self.text in texts


type Define = Callable[[Place, Callable[[Item], list[Item]]], Item]
"""Makes a new symbol from a function that gives its body, bars and all, when given the symbol."""


def expanded(body: list[Item], define: Define, quotes_brackets: bool) -> list[Item]:
    """Where a file `quotes_brackets`, every bare pair that follows no name is a group."""
    items = list(_pieces(body))
    levels: list[list[Item]] = [[]]
    is_repeatable = False
    for index, item in enumerate(items):
        if item.is_bare("("):
            if len(levels) > MAX_DEPTH:
                raise SourceError(item.place, f"brackets may nest at most {MAX_DEPTH} deep")
            levels.append([item])
        elif item.is_bare(")") and len(levels) > 1:
            opening, *inner = levels.pop()
            is_call = bool(levels[-1]) and _is_name(levels[-1][-1])
            is_repeatable = not is_call and (
                quotes_brackets or _has_bar(inner) or _is_postfix(items, index + 1)
            )
            if is_repeatable or _has_bar(inner):
                inner = [define(opening.place, lambda _, own=inner: own)]  # type: ignore[misc]
            levels[-1] += inner if is_repeatable else [opening, *inner, item]
            continue
        elif is_repeatable and _is_postfix(items, index):
            levels[-1].append(_repeated(levels[-1].pop(), item, define))
        else:
            levels[-1].append(item)
        is_repeatable = item.kind in ("symbol", "quoted")
    return [item for level in levels for item in level]


def _pieces(body: list[Item]) -> Iterator[Item]:
    for item in body:
        if item.kind != "bare" or item.text.startswith("`"):
            yield item
            continue
        for match in re.finditer(r"\*\*|\+=|[()?*+]|[^()?*+]+", item.text):
            yield Item("bare", match.group(), item.place.shifted(match.start()))


def _is_name(item: Item) -> bool:
    return item.kind == "bare" and bool(re.search(r"\w$", item.text))


def _has_bar(items: list[Item]) -> bool:
    return any(item.kind == "bar" for item in items)


def _is_postfix(items: list[Item], index: int) -> bool:
    if index == len(items) or not items[index].is_bare(*_POSTFIXES):
        return False
    following = items[index + 1 : index + 2]
    if items[index - 1].kind == "quoted" or not following or following[0].kind in ("bar", "quoted"):
        return True
    if items[index].text == "?":  # Unless it is the first half of a ? b : c.
        for item in items[index + 1 :]:
            if item.kind == "bar" or (item.kind == "bare" and ":" in item.text):
                return item.kind == "bar"
        return True
    return following[0].kind == "bare" and bool(_AFTER_POSTFIX.match(following[0].text))


def _repeated(operand: Item, sign: Item, define: Define) -> Item:
    bar, nothing = Item("bar", "|", sign.place), Item("quoted", "", sign.place)
    least = operand if sign.text == "+" else nothing
    return define(operand.place, lambda own: [least, bar, operand, *[own] * (sign.text != "?")])
