"""Weka's ARFF, dense or sparse, and KEEL's .dat, which adds @inputs and @outputs.

No library reads both: liac-arff refuses weights and KEEL's ranges, and SciPy's reader refuses
KEEL files and sparse rows and drops weights.
"""

import math
import re
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from rulec.arrays import Floats
from rulec.errors import RulecError
from rulec.table.layout import Layout
from rulec.table.rows import as_csv
from rulec.table.table import NESTED, TIMES

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_WORD = r"""[^\s,{}%'"][^\s,{}%]*+"""
_TOKEN = re.compile(rf"%.*|{_QUOTED}|[{{}}]|{_WORD}|['\"]")
_BETWEEN_COMMAS = re.compile(rf"\s*+({_QUOTED}|[^,%]*+)\s*+(?:,|%.*|$)")
_WEIGHT = re.compile(
    rf"((?:{_QUOTED}|[^%])*?[^\s,%])[\s,]*+\{{\s*+([^\s{{}}%]++)\s*+\}}\s*+(?:%.*)?"
)
_PLAIN_CELL = r"""[ \t]*([^\s,{}%'"]*|'[^,'"\\]*')[ \t]*"""
_PLAIN_LINE = f"^{_PLAIN_CELL}(,{_PLAIN_CELL})*$"
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_GAPS = ("?", "<null>")
_TYPE = re.compile(r"(?i)(numeric|real|integer|string|date|relational)(\[.*)?|\{")


class _Attribute(NamedTuple):
    name: str
    kind: str
    """As declared, with `{` for a nominal one."""
    omitted: str
    """What a sparse row means by leaving it out."""


def is_arff(text: str) -> bool:
    return bool(re.match(r"(?i)(?:\s*+%[^\n]*+)*+\s*+@relation", text))


def arff_layout(text: str, source: str) -> Layout:
    if not (data := re.search(r"(?im)^[ \t]*@data[ \t]*(%.*)?$", text)):
        raise RulecError(f"{source} has no @data line")
    head = text[: data.end()]
    attributes: list[_Attribute] = []
    listed: dict[str, str] = {}
    nesting = 0
    for keyword, rest in re.findall(r"(?ims)^[ \t]*@(\w+)(.*?)(?=^[ \t]*@|\Z)", head):
        keyword = keyword.lower()
        if keyword == "attribute":
            attribute = _attribute(_tokens(rest), source)
            attributes += [attribute] * (not nesting)
            nesting += attribute.kind == "relational"
        nesting -= keyword == "end"
        listed[keyword.removesuffix("s")] = rest
    if not (names := [attribute.name for attribute in attributes]):
        raise RulecError(f"{source} has no @attribute lines")
    inputs, outputs = (_named(listed.get(key, ""), names, source) for key in ("input", "output"))
    left_out = {a.name: TIMES for a in attributes if a.kind == "date"}
    left_out |= {a.name: NESTED for a in attributes if a.kind == "relational"}
    others = set(names) - set(inputs) if inputs else outputs
    left_out |= dict.fromkeys(
        (name for name in others if name != (outputs or names[-1:])[0]),
        "not among the file's inputs",
    )
    return Layout(
        ",",
        names,
        len(names),
        head.count("\n") + 1,
        as_delimited=partial(_as_delimited, attributes, source),
        weights_in=partial(_weights, source),
        nominal={i for i, attribute in enumerate(attributes) if attribute.kind in ("{", "string")},
        target=outputs[0] if outputs else None,
        left_out=left_out,
        decimal_mark=".",
    )


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token[0] != "%"]


def _value(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return "" if token in _GAPS else token
    text = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
    return text.replace("\r", " ").replace("\n", " ")  # So that a row stays on its line.


def _attribute(tokens: list[str], source: str) -> _Attribute:
    for index, token in enumerate(tokens[1:], 1):
        if declared := _TYPE.fullmatch(token):
            name, kind = " ".join(map(_value, tokens[:index])), (declared[1] or "{").lower()
            first = _value(tokens[index + 1]) if kind == "{" and tokens[index + 1 :] else "0"
            return _Attribute(name, kind, first)
    raise RulecError(f"{source}: @attribute {' '.join(tokens)[:60]} has no known type")


def _between_commas(line: str) -> list[str]:
    """KEEL lets a value hold spaces without quotes."""
    cells = [_value(cell.strip()) for cell in _BETWEEN_COMMAS.findall(line)]
    return cells if line.rstrip().endswith(",") else cells[:-1]


def _named(text: str, names: list[str], source: str) -> list[str]:
    found = [name for line in text.split("\n") for name in _between_commas(line) if name]
    found = found if set(found) <= set(names) else list(map(_value, _tokens(text)))
    if unknown := set(found) - set(names):
        raise RulecError(f"{source} lists {min(unknown)!r}, which is not one of its attributes")
    return found


def _as_delimited(attributes: list[_Attribute], source: str, text: str) -> str:
    """Lines that are CSV but for their quotes and gaps are turned all at once."""
    lines = pl.Series([text]).str.split("\n")[0]
    odd = (~lines.str.contains(_PLAIN_LINE)).arg_true()
    others = as_csv(_cells(line, attributes, source) for line in lines.gather(odd)).split("\n")
    if "'" in text:
        lines = lines.str.replace_all("'", '"', literal=True).str.replace_all(r"\s*,\s*", ",")
    if any(gap in text for gap in _GAPS):
        for _ in range(2):  # Neighbours share a comma.
            lines = lines.str.replace_all(r"(^|,)\s*(\?|<null>)\s*(,|$)", "${1}${3}")
    return str(lines.scatter(odd, others[:-1]).str.join("\n").item())


def _cells(line: str, attributes: list[_Attribute], source: str) -> list[str]:
    if "}" in line and (weighted := _WEIGHT.fullmatch(line)):
        line = weighted[1]
    tokens = _tokens(line)
    if tokens[:1] != ["{"]:
        is_whole = len(tokens) in (0, len(attributes))
        return list(map(_value, tokens)) if is_whole else _between_commas(line)
    cells = [attribute.omitted for attribute in attributes]
    for index, token in (
        zip(tokens[1:-1:2], tokens[2::2], strict=True) if len(tokens) % 2 == 0 else [("", "")]
    ):
        if tokens[-1] != "}" or not re.fullmatch("[0-9]{1,9}", index) or int(index) >= len(cells):
            raise RulecError(f"{source}: {line.strip()[:60]} is not a sparse row of this relation")
        cells[int(index)] = _value(token)
    return cells


def _weights(source: str, text: str) -> Floats | None:
    if "}" not in text:
        return None
    weights = np.ones(text.count("\n") + 1)
    for index, line in enumerate(text.split("\n")):
        if "}" in line and (weighted := _WEIGHT.fullmatch(line)):
            try:
                weights[index] = float(weighted[2])
            except ValueError:
                weights[index] = math.nan
            if not 0 <= weights[index] < math.inf:
                raise RulecError(
                    f"{source}: {{{weighted[2][:40]}}} is not a weight of zero or more"
                )
    return weights if (weights != 1).any() else None
