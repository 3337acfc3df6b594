"""A file as people save it reads like the clean one, or is refused with the cause."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import mixed

from rulec import RulecError
from rulec.table.dataset import build_dataset, split_target
from rulec.table.read import read_table
from rulec.table.schema import encode
from rulec.table.target import read_target

FRAME = mixed(40)[0].rename(columns={"size": "größe"}).assign(kind=mixed(40)[1])
CLEAN = FRAME.to_csv(index=False)


def read(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path)
    target = read_target(table)
    return build_dataset(split_target(table, target), target)


def assert_same(first, second):
    assert first.signature == second.signature
    np.testing.assert_array_equal([*first.columns, first.target], [*second.columns, second.target])


VARIANTS = {
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "one decimal comma": re.sub(r"\n(\d)\.(\d\d),", r'\n"\1,\2",', CLEAN, count=1),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": FRAME.to_csv(index=False, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title": "Field survey, 2024\n\n" + CLEAN,
    "padded title": "Field survey,,,\n,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n", 5) + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": FRAME.to_csv(index=False, quoting=1).replace('","', '", "'),
    "saved index": FRAME.to_csv(),
    "shouting": CLEAN.replace("green", "GREEN", 1).replace("small", "Small.", 1),
    "full-width digits": CLEAN.replace("5.", "\uff15\uff0e"),
    "one unit": CLEAN.replace("\n", "\n,,m2,\n", 1),
    "units": CLEAN.replace("\n", "\ncm,,m,\n", 1),
    **{mark: FRAME.to_csv(index=False, na_rep=mark) for mark in ("?", "NA", "n/a", "-", "#DIV/0!")},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_like_the_clean_file(name, tmp_path):
    assert_same(read(tmp_path, VARIANTS[name]), read(tmp_path, CLEAN))


def test_a_first_row_without_numbers_is_not_taken_for_units(tmp_path):
    assert read(tmp_path, CLEAN.replace("\n", "\n#REF!,red,,lost\n", 1)).n_rows == 41
    with pytest.raises(RulecError, match="line 2, column"):
        read(tmp_path, CLEAN.replace("\n", "\nabout 5,red,unknown,lost\n", 1))


def test_headings_match_a_rule_whatever_their_case(tmp_path):
    signature = read(tmp_path, CLEAN).signature
    clean = encode(read_table(tmp_path / "table.csv"), signature, range(3))
    FRAME.rename(columns=str.title).iloc[:, ::-1].to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_equal(encode(read_table(tmp_path / "t.csv"), signature, range(3)), clean)


def test_other_formats(tmp_path):
    clean = read(tmp_path, CLEAN)
    FRAME.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    assert_same(read(tmp_path, None, "t.xlsx"), clean)
    pl.read_csv(CLEAN.encode()).write_parquet(tmp_path / "t.parquet")
    assert_same(read(tmp_path, None, "t.parquet"), clean)
    head = (
        "% note\n@relation t\n@attribute größe real\n@attribute colour {red, green, 'dark blue'}\n"
    )
    head += "@attribute 'depth (m)' numeric\n@attribute kind {big,small,lost}\n@data\n"
    body = FRAME.to_csv(index=False, header=False, na_rep="?").replace("dark blue", "'dark blue'")
    assert_same(read(tmp_path, head + body, "t.arff"), clean)
    headerless = read(tmp_path, FRAME.to_csv(index=False, header=False), "t.data")
    assert (headerless.n_rows, headerless.signature.target) == (40, "x4")
    counted = read(tmp_path, "2\n3\n1.5  2 0\n2.5 3 1\n3.5\t4 1 \n", "t.train")
    assert (counted.n_rows, len(counted.usable)) == (3, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,y\n1.5,1\n2.5,2\n3.5 kg,1\n4.5,2\n", "line 4, column 'a': '3.5 kg' is not a number"),
        ('a,y\n"1,234",1\n"2,500",2\n', "decimal or a thousands separator"),
        ("a,b,y\n1,2,1\n3,4,2\n5,1\n6,7,2\n", "line 4: 2 cells, not 3"),
        ("a,b,y\n1,2,1\n3,4,2\n5,1,5,1\n6,7,2\n", "line 4: 4 cells, not 3"),
        ('a,b,y\n1,"p,q",\n3,"r,s",2\n5,"t,u"\n6,v,2\n', "line 4: 2 cells, not 3"),
        ("a,a,y\n1,2,1\n3,4,2\n", "more than one column named 'a'"),
        ("a,y\n1,same\n2,same\n", "only one class"),
        ("a,y\n", "no rows"),
        ("", "holds no table"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\x81", "not text"),
    ],
)
def test_bad_tables_name_the_cause(content, message, tmp_path):
    with pytest.raises(RulecError, match=message):
        read(tmp_path, content)


def test_unusable_columns_and_rows_are_left_out_with_a_reason(tmp_path):
    extras = {"id": range(40), "day": pd.date_range("2024-01-01", periods=40), "site": "north"}
    frame = pd.DataFrame({**extras, "note": [f"seen by no. {n}" for n in range(40)]}).join(FRAME)
    frame.loc[:2, "kind"] = None
    data = read(tmp_path, frame.to_csv(index=False))
    reasons = {name: reason.split()[0] for name, reason in data.left_out.items()}
    assert reasons == {"id": "an", "day": "dates", "site": "constant", "note": "free"}
    assert (data.n_rows, data.n_unlabelled) == (37, 3)
