"""What one cell says: nothing, a number, a truth value or a time."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

# By exact spelling, since Na is an element and Nan a name.
MISSING_WORDS = frozenset(
    {"", "?", "NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NULL", "null", "Null"}
    | {"#N/A", "#n/a", "<NA>", "<null>", "NaT"}
)
# These could be categories, so they mean "missing" among numbers only.
_MISSING_NUMBER = {word.lower() for word in MISSING_WORDS} | {
    *("none", "missing", "-nan", "n.a.", ".", "-", "--", "---", "\u2013", "\u2014")
}
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
CURRENCIES = "$\u20ac\u00a3\u00a5"
TRUTH_VALUES = {"false": 0, "true": 1}

_PLAIN_FORMS = {0x2212: "-"} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
_GAP = re.compile("[ '\u2019\u00a0\u202f]")
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_PLAIN = re.compile(r"-?([0-9]+)(\.[0-9]+)?")
_PLAIN_LINES = re.compile(rf"(?:-?[0-9]++(?:\.[0-9]++)?{_EXPONENT}\n)++")
_CURRENCY = re.compile(
    rf"\s*((?:R|US|[AC])\$|[{CURRENCIES}%]|^(?:USD|EUR|GBP|CHF|JPY|CNY|INR|[SDN][EKO]K|PLN|CZK|kr\.?))\s*"
)
_LETTER = r"(?:[^\W\d_]|[%\u00b0\u2030\u2103\u2109\u3380-\u33df])"
_UNIT_PART = rf"{_LETTER}|[/*\u00b7 ]{_LETTER}|\^?[23]|\^?-[123]|\({_LETTER}{{1,3}}\)"
_UNIT = re.compile(rf'(?<=[0-9.,)])\s*((?:/|(?<= )1/)?{_LETTER}(?:{_UNIT_PART}){{0,11}}\.?|")$')


def _notation(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:(?:{group}|{_GAP.pattern})[0-9]{{3}})+)"
    return re.compile(rf"[-+]?(?={point}?[0-9]){whole}(?:{point}[0-9]*)?{_EXPONENT}")


_WITH_POINT, _WITH_COMMA = _notation(r"\.", ","), _notation(",", r"\.")
_LONGEST_NUMBER = 400  # A double in full has 309 digits.

_MONTH = (
    "(?:jan|feb|f[e\u00e9]v|mar|m[a\u00e4]r|mrt|apr|avr|abr|ma[iy]|mei|mag|ju[nl]|jui[nl]|giu|lug|aug"
    r"|ao[u\u00fb]|ago|sep|set|o[ck]t|ott|nov|d[e\u00e9][cz]|dic|ene|gen)"
    r"(?:uary?|ruary?|ch|z|il|[eiy]|ust|t|tember|ober|ember|vier|rier|s|let|[ro]|to)?\.?"
)
_TIME = re.compile(
    rf"""(?<![0-9A-F:])[0-9]{{1,2}}:[0-5][0-9](?::[0-6][0-9](?::[0-9]{{3}})?)?(?![0-9]|:)
    |(?<![0-9.])(?:[12][0-9]{{3}}([-/._])[01]?[0-9]\1[0-3]?[0-9]
        |[0-3]?[0-9]([-/.])\ ?[0-3]?[0-9]\2\ ?[12][0-9]{{3}}
        |[0-3]?[0-9]/[0-3]?[0-9]/[0-9]{{2}}|[0-3][0-9]([-.])[0-3][0-9]\3[0-9]{{2}})(?![0-9]|\.[0-9])
    |^(?:19|20)[0-9]{{2}}(?:[-/M][01][0-9]|[-\ ]?(?:W[0-5][0-9](?:-?[1-7])?|Q[1-4]))$
    |^(?:[0-3][0-9]\.[01][0-9]\.|[01][0-9]/[0-3][0-9]|[0-3][0-9]/[01][0-9])$
    |^(?:[01]?[0-9]/|Q[1-4][-\ ])(?:19|20)[0-9]{{2}}$
    |^(?:19|20)?[0-9]{{2}}[01][0-9][0-3][0-9][-T_\ ][0-2][0-9][0-5][0-9]
    |(?<![^\W_])[0-9]{{1,4}}(?:st|nd|rd|th|\.)?[-/\ ]?{_MONTH}(?![^\W\d])
    |(?<![^\W_]){_MONTH}[-/\ ]{{1,2}}[0-9]{{1,4}}(?![0-9])
    |^[0-9]{{1,2}}(?:h\ ?[0-5][0-9]|(?:\.[0-5][0-9])?\ ?[ap]\.?m\.?$|\.[0-5][0-9]\.[0-5][0-9]$)
    |[0-9]\s?[\u5e74\ub144]\s?[0-9]{{1,2}}\s?[\u6708\uc6d4]""",
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_TIME = 80


class Reading(NamedTuple):
    """A cell's value under each decimal mark; NaN where it is no number under that mark."""

    with_point: float = math.nan
    with_comma: float = math.nan
    unit: str = ""
    is_gap: bool = False

    @property
    def is_number(self) -> bool:
        return not (math.isnan(self.with_point) and math.isnan(self.with_comma))


def is_missing(cell: str) -> bool:
    return cell in MISSING_WORDS


def reading(cell: str) -> Reading:
    if plain := _PLAIN.fullmatch(cell):  # The commonest by far.
        whole, fraction, value = plain[1], plain[2], float(cell)
        if not fraction:
            return Reading(value, value)
        may_be_grouped = len(fraction) == 4 and len(whole) <= 3 and whole[0] != "0"
        return Reading(value, float(cell.replace(".", "")) if may_be_grouped else math.nan)
    if cell.lower() in _MISSING_NUMBER or SPREADSHEET_ERROR.fullmatch(cell):
        return Reading(is_gap=True)
    if cell.lower().lstrip("+-") in ("inf", "infinity"):
        with suppress(ValueError):
            return Reading(float(cell), float(cell))
    if len(cell) > _LONGEST_NUMBER:
        return Reading()
    bare, unit = cell.translate(_PLAIN_FORMS), ""
    if sign := _UNIT.search(bare) or _CURRENCY.search(bare):
        bare = bare[: sign.start()] + bare[sign.end() :]
        unit = unicodedata.normalize("NFKC", sign[1]).replace(" ", "")
    bare = f"-{bare[1:-1]}" if bare[:1] + bare[-1:] == "()" else bare
    bare = f"-{bare[:-1]}" if re.fullmatch(r"[0-9.,]+[.,][0-9]+-", bare) else bare  # As SAP has it.
    bare = re.sub(r"[dD](?=[-+][0-9]+$)", "e", bare) if "." in bare else bare  # And Fortran.
    digits = _GAP.sub("", bare)
    point = digits.replace(",", "") if _WITH_POINT.fullmatch(bare) else "nan"
    comma = digits.replace(".", "").replace(",", ".") if _WITH_COMMA.fullmatch(bare) else "nan"
    return Reading(float(point), float(comma), unit)


def are_plain(cells: Sequence[str]) -> bool:
    lines = "\n".join(cells)
    return lines.count("\n") == len(cells) - 1 and bool(_PLAIN_LINES.fullmatch(f"{lines}\n"))


def is_number(cell: str) -> bool:
    return reading(cell).is_number


def is_time(cell: str) -> bool:
    """A date, a time of day, or both."""
    return len(cell) <= _LONGEST_TIME and bool(_TIME.search(cell))
