"""Errors that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class RulecError(ValueError):
    """Bad input or a missing tool. The CLI prints the message and exits with status 2."""


class UnfitError(RulecError):
    """Why a rule cannot be exported in some type."""


class Place(NamedTuple):
    """A position in a grammar or a written rule."""

    file: str
    text: str
    offset: int

    def shifted(self, characters: int) -> Place:
        return self._replace(offset=self.offset + characters)

    def explain(self, message: str) -> str:
        """The message under file and line, with the line and a caret."""
        start = self.text.rfind("\n", 0, self.offset) + 1
        number, column = self.text.count("\n", 0, start) + 1, self.offset - start
        skipped = max(0, column - 70)
        line = self.text[start:].partition("\n")[0][skipped : skipped + 110].replace("\t", " ")
        caret = " " * (column - skipped) + "^"
        return f"{self.file}:{number}:{column + 1}: {message}\n    {line}\n    {caret}"


class SourceError(RulecError):
    """An error at a place in a text."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(place, message)
        self.place, self.message = place, message

    def __str__(self) -> str:
        return self.place.explain(self.message)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause naming the known word nearest to a mistyped one, or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[nearest[0]]}?" if nearest else ""


def listed(names: Iterable[str], most: int = 8) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
