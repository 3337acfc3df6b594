"""The labels that a folder's recordings get from their files' names or their own columns."""

import re
from collections.abc import Sequence

import numpy as np

from rulec.errors import RulecError
from rulec.table.table import Table, Text

LABEL = "label"
_LABEL_NAME = re.compile(r"(?i)label|class|target|activity")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name)


def _file_labels(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    if all(is_nested := ["/" in name for name in names]):
        return [name.partition("/")[0] for name in names]
    if any(is_nested):
        raise RulecError(
            f"{names[is_nested.index(False)]} is in no subfolder, and the others are labelled by "
            "theirs; move it"
        )
    stems = [name.partition(".")[0] for name in names]
    # A last number tells takes apart. Without it, a name may still hold one, as in fault2_1.
    titles = [re.sub(r"(?<=.)[\W_]*\(?\d+\)?$", "", stem) for stem in stems]
    if classes:
        return [_known_class(*each, classes) for each in zip(stems, titles, strict=True)]
    words = list(map(_words, stems))
    common = set(words[0]).intersection(*words)
    labels = ["_".join(word for word in own if word not in common) for own in words]
    return labels if all(labels) else titles if len(set(titles)) > 1 else stems


def _known_class(stem: str, title: str, classes: Sequence[str]) -> str:
    words = set(_words(stem.casefold()))
    held = [name for name in classes if _words(name) and {*_words(name.casefold())} <= words]
    exact = [name for name in (stem, title) if name in classes]
    return (exact or sorted(held, key=len, reverse=True) or [title])[0]


def labels_of(table: Table, name: str, classes: Sequence[str] = ()) -> Table:
    """One column, with each row's subfolder, or what its file's name says. Given a model's
    `classes`, that is the one that the name holds."""
    assert table.files
    levels, codes = np.unique(_file_labels(table.files.levels, classes), return_inverse=True)
    labels = Text(levels.tolist(), codes[table.files.codes])
    return Table([name], [labels], table.source, table.lines, files=table.files)


def own_label(table: Table, target: str | None) -> str | None:
    """The column of the files that labels their samples, if they have one."""
    if target is not None:
        return table.names[table.position(target)]
    return table.target or next(filter(_LABEL_NAME.fullmatch, reversed(table.names)), None)
