"""A file as people save it reads like the clean one, or is refused with the cause."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import mixed

from rulec import RulecError
from rulec.files import decode
from rulec.table.dataset import split_target
from rulec.table.gaps import with_gap_codes
from rulec.table.preparation import build_dataset
from rulec.table.read import read_table
from rulec.table.schema import encode
from rulec.table.target import read_target

FRAME = mixed(40)[0].rename(columns={"size": "größe"}).assign(kind=mixed(40)[1])
CLEAN = FRAME.to_csv(index=False)
HEADER = CLEAN.partition("\n")[0]


def read(tmp_path, content, name="table.csv"):
    path = tmp_path / name
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = with_gap_codes(read_table(path))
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
    "comments": "# Field survey, 2024\n#\n" + CLEAN.replace("small\n", "small\n# it's \"odd\n", 3),
    "a row commented out": CLEAN.replace("small\n", "small\n#1.5,red,0.2,big\n", 1),
    "commented header": "# Survey\n# " + CLEAN,
    "commented header over units": "#" + CLEAN.replace("\n", "\ncm,-,m,-\n", 1),
    "commented header with spaces": CLEAN.replace(HEADER, '# größe colour "depth (m)" kind'),
    "units and types": CLEAN.replace("\n", "\n[cm],[],[m],[]\nfloat,string,float,string\n", 1),
    "unknown units": CLEAN.replace("\n", "\nspans,,fathoms,\n", 1),
    "groups above the header": "body,body,site,\n" + CLEAN,
    "wider preamble": "TOA5,Plot,CR1000,1,Std.32,CPU:a.CR1,2,Hourly\n" + CLEAN,
    "preamble of the same width": "TOA5,Plot,CR1000,1234\n" + CLEAN,
    "long preamble": "".join(f"Setting {n},{n}\n" for n in range(60)) + "[Data]\n" + CLEAN,
    "a small table above": "ch,gain\n1,2.5\n2,2.5\n3,1\n4,1\n5,1\n\n" + CLEAN,
    "footer": CLEAN + "\nEnd of log\nSamples,40\nChecksum,1,2,3,4,5\n",
    "padded footer": CLEAN + ",,,\nTotal,,12.5,\nExported by Logger 2,,,\n",
    "torn last line": CLEAN + "4.52,gre",
    "restarted logger": "Logger 2\n" + CLEAN.replace("small\n", f"small\nLogger 2\n{HEADER}\n", 2),
    "a unit after every number": re.sub(r"(?m)^([\d.]+),(.*?),([\d.]+)", r"\1 °C,\2,\3m/s2", CLEAN),
    "a column for the odd comment": "Writer,2\n"
    + CLEAN.replace("\n", ",Comment\n", 1).replace("big\n", "big,hm\n", 1),
    "ruled lines": CLEAN.replace("\n", "\n-----,------,----,----\n", 1) + "=========\n",
    "types that look like numbers": CLEAN.replace("\n", "\n14n,9s,14n,9s\n,,,class\n", 1),
    "statistics below": CLEAN + "\nStatistics\nLowest,,0.1,\nHighest,,0.9,\n",
    "notes beside it": CLEAN.replace("\n", ",,,\n").replace("big,,,", "big,,mean,4.5", 3),
    "a title of the same width": "Report,for,March,draft\n" + CLEAN,
    "descriptions": CLEAN.replace("\n", "\nbody size,its colour,water depth,its kind\n", 1),
    "Markdown": re.sub(
        "(?m)^(.+)$", r"|\1|", CLEAN.replace("\n", "\n---,---,---,---\n", 1)
    ).replace(",", "|"),
    "statistics above": CLEAN.replace("\n", "\nMin,,0.1,\nMax,,0.9,\n", 1),
    "zeros after a power cut": CLEAN + "\0" * 99,
    "francs": re.sub(r"(?m)^([\d.]+),", r"CHF \1,", CLEAN),
    "Fortran": re.sub(r"(?m)^([\d.]+),", r"\1D+00,", CLEAN),
    "euros": re.sub(r"(?m)^([\d.]+),", r"€\1,", CLEAN),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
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
        ("log\na,b,y\n1,2\n3,4,2\n5,1,1\n6,7,2\n", "line 3: 2 cells, not 3"),
        ("a,b,y\n1,2,1\n3,4,2\nrestart\n5,1,1\n6,7,2\n", "line 4: 1 cells, not 3"),
        ("a,b,y\n" + "1,2,1\n3,4,2\n" * 9 + "5,1,5,1\n" * 5, "line 20: 4 cells, not 3"),
        ("a,b,y\n" + "1,2,1\n3,4,2\n" * 3 + "5,1,5,1\n" * 50, "line 2: 3 cells, not 4"),
        ("a,b,y\nERR,ERR,ERR\n1,2,1\n3,4,2\n5,6,1\n", "line 2, column 'y'"),
        ("a,y\n" + "1,p\n2,q\n3,p\n" * 10 + "err,q\n" * 2, "line 32, column 'a': 'err'"),
        ("a,y\n" + "".join(f"{n} {'kg' if n % 3 else 'g'},{n}\n" for n in range(99)), "is in kg"),
        ("a;y\n1.927;p\n426;q\n", "decimal or a thousands separator"),
        ("id,site,y\n1,north,p\n2,north,q\n", "no usable column.*id .an identifier"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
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


def test_valid_utf8_is_never_read_as_anything_else():
    rng = np.random.default_rng(0)
    for _ in range(200):
        sign = rng.choice(list("€£°µéß²Ω"))
        text = "a,y\n" + "".join(
            f"{sign}{n},low\n" for n in rng.integers(99, size=rng.integers(1, 90))
        )
        assert decode(text.encode(), "t") == text


def test_skipped_lines_are_named(rulec):
    Path("t.csv").write_text("Logger 2\n" + CLEAN.replace("\n", "\ncm,,m,\n# on\n", 1) + "End\n")
    assert "Skipped lines 1, 3-4, 45:" in rulec("fit", "t.csv", "--method=gail").stderr


def test_settings_above_a_table_of_their_own_width(tmp_path):
    rows = "".join(f"{n / 7:.2f},{n % 2}\n" for n in range(30))
    data = read(tmp_path, "Device,Probe\nInterval,10\nOperator,Lab\nlevel,alarm\n" + rows)
    assert (data.n_rows, data.signature.target) == (30, "alarm")


def test_a_mark_that_begins_a_row_is_no_comment(tmp_path):
    rows = "".join(f'#{"ff0000" if n % 3 else "00ff00"},"a\n# b",{n % 2}\n' for n in range(30))
    data = read(tmp_path, "# Swatches\ncolour,note,y\n" + rows)
    assert (data.n_rows, data.signature.features[0].categories) == (30, ("#00ff00", "#ff0000"))


def test_an_empty_last_column_is_not_the_target(tmp_path):
    data = read(tmp_path, FRAME.assign(notes="").to_csv(index=False))
    assert (data.signature.target, data.left_out) == ("kind", {"notes": "empty"})


@pytest.mark.parametrize("rows", [30, 600])
def test_a_file_has_one_number_style(rows, tmp_path):
    prices = np.arange(rows) * 7 + 900
    lines = (f"{price:,};0.{price};{price % 2}".translate({44: 46, 46: 44}) for price in prices)
    data = read(tmp_path, "preis;z;y\n" + "\n".join(lines))
    assert sorted(data.columns[0]) == list(prices)


@pytest.mark.parametrize(
    "labels",
    [
        ("1.1", "1.10", "1.2"),
        ("2E3", "1E5"),
        ("Ca", "K", "Na"),
        ("007", "7", "8"),
        ("EU", "NA", "SA"),
        ("-1.000000", "1.000000"),
        ("0.0", "1.0"),
        ("12V", "24V", "48V"),
        ("9007199254740992", "9007199254740993"),
    ],
)
def test_labels_are_the_text_that_was_written(labels, rulec):
    column = [labels[n % len(labels)] for n in range(60)]
    rows = (f"{labels.index(label)}.{n},{label}\n" for n, label in enumerate(column))
    Path("t.csv").write_text("x,y\n" + "".join(rows))
    rulec("fit", "t.csv", "--method=gail", "-o", "m.json")
    assert rulec("predict", "m.json", "t.csv").stdout.split()[1:] == column
    assert "0.00% wrong on 60 rows" in rulec("score", "m.json", "t.csv").stdout


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y-%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%y", "%m/%d/%y %I:%M %p", "%H:%M"),
        *("%d %b %Y", "%B %d, %Y", "%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y", "%b-%y", "%Y-%m"),
        *("%Y%m%dT%H%M%S", "%Y%m%d_%H%M", "%Y_%m_%d", "%Y-W%W", "%Hh%M", "%I %p", "%Y年%m月%d日"),
        *("[%H:%M:%S.%f]", "%d/%b/%Y:%H:%M:%S +0000", "%H.%M.%S", "%d-%b"),
    ],
)
def test_times_are_never_categories(form, tmp_path):
    times = pd.date_range("2024-03-04 10:00", periods=8, freq="1001h").strftime(form).repeat(5)
    frame = pd.DataFrame({"stamp": times}).join(FRAME)
    data = read(tmp_path, frame.to_csv(index=False))
    assert 0 not in data.usable and not data.signature.features[0].categories
    has_parts = any(feature.time for feature in data.signature.features)
    assert data.left_out == ({} if has_parts else {"stamp": "dates or times"})


@pytest.mark.parametrize(
    "names",
    [
        ("1.10.2", "1.2.3"),
        ("10-19", "20-29"),
        ("Jan", "May"),
        ("2", "4", "more"),
        ("4G", "5G"),
        ("1.1", "1.10"),
        ("1 year", "2 years", "3 years"),
        ("00:11:22:33:44:55", "00:11:22:33:44:5A"),
    ],
)
def test_codes_stay_categories(names, tmp_path):
    frame = pd.DataFrame({"code": np.resize(names, 40)}).join(FRAME)
    assert read(tmp_path, frame.to_csv(index=False)).signature.features[0].categories == names


@pytest.mark.parametrize("code", [-200, -999.9, 9999, 65535, -127, 9.9e37, -273.15, 6553.5])
def test_gap_codes_are_read_as_missing(code, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"s": rng.integers(800, 1900, 90) / 100, "y": rng.uniform(0, 7, 90).round(1)}
    )
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    coded = read(tmp_path, frame.fillna(code).to_csv(index=False))
    assert_same(coded, read(tmp_path, frame.to_csv(index=False)))


@pytest.mark.parametrize(
    "values",
    [
        [0, 0, 0, *range(1000, 1037)],
        [-1, 1, 2, 3] * 10,
        [1, 2, 3, 99] * 10,
        [*range(960, 999), 999],
        [-18] * 16 + [2 + n / 8 for n in range(24)],
        [99] * 9 + [*range(9, 40)],
        [-99] * 9 + [*range(-70, -39)],
        [-0.0, 0.0, 0.1, -0.1] * 10,
    ],
)
def test_real_extremes_are_kept(values, tmp_path):
    data = read(tmp_path, pd.DataFrame({"v": values}).join(FRAME).to_csv(index=False))
    assert set(data.columns[0]) == set(values)


def test_missing_names_a_files_own_codes(rulec):
    rows = [f"{n % 9},{n % 9 / 2}" for n in range(90)] + [
        "ERR,1",
        "3,12",
        "3,12.0",
        "1,-500",
        "1,-500",
    ]
    Path("t.csv").write_text("\n".join(["x,y", *rows]))
    assert "--missing" in rulec("fit", "t.csv", status=2).stderr
    notices = rulec("fit", "t.csv", "--missing=ERR,12", "-o", "m.json").stderr
    assert "cells: x (1)" in notices
    assert "want of a target: 4" in notices
    assert "on 91 rows" in rulec("score", "m.json", "t.csv").stdout
    Path("t.csv").write_text("\n".join(["x,y", *rows[:90], *rows[-2:]]))
    assert "Read 92 rows" in rulec("fit", "t.csv", "--missing=").stderr


ARFF = """% it's a note
@RELATION 'a b' % here too
@attribute 'a%b' NUMERIC
@attribute wear {'men\\'s', "x y", NA}
@attribute code string
@attribute day date "yyyyMMdd"
@attribute class {0.0,1.0}
@DATA % and here
"""


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,'men\\'s',7,20240101,0.0\n?,NA,07,20240102,1.0,{5}\n0,'x y',7,20240103,0.0\n",
        "1.5 'men\\'s' 7 20240101 0.0 % don't\n\n?\tNA 07 1 1.0 { 5 }\n0, \"x y\", 7, 1, 0.0",
        "{0 1.5, 2 7}\n% a {note}\n{0 ?, 1 NA, 2 07, 4 1.0}, {5}\n{1 'x y', 2 7}\n",
    ],
)
def test_arff_is_read_as_weka_reads_it(rows, tmp_path):
    data = read(tmp_path, ARFF + rows, "t.arff")
    features = data.signature.features
    assert [f.categories for f in features[:3]] == [(), ("NA", "men's", "x y"), ("07", "7")]
    assert (features[0].name, data.left_out) == ("a%b", {"day": "dates or times"})
    assert data.signature.classes == ("0.0", "1.0")
    found = zip(np.nan_to_num(data.columns[0], nan=-1), data.columns[1], data.weights, strict=True)
    assert sorted(found) == [(-1, 0, 5), (0, 2, 1), (1.5, 1, 1)]


def test_keel_inputs_outputs_and_gaps(tmp_path):
    text = "@relation r\n@attribute y{very low,high}\n@attribute a real[0.0,1.0]\n"
    text += "@attribute leak integer [1, 5]\n@inputs a\n@output y\n@data\n"
    data = read(tmp_path, text + "very low, 0.5, 1\nhigh, <null>, 2\nhigh, 0.7, 2\n", "t.dat")
    assert (data.signature.classes, data.usable) == (("high", "very low"), [0])
    assert np.isnan(data.columns[0]).sum() == 1


def test_a_hidden_sheet_is_no_second_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME.to_excel(book, sheet_name="data", index=False)
        FRAME[:5].to_excel(book, sheet_name="lists")
        book.sheets["lists"].sheet_state = "hidden"
    assert_same(read(tmp_path, None, "t.xlsx"), read(tmp_path, CLEAN))


def test_parquet_indices_and_records_are_left_out(tmp_path):
    frame = pl.read_csv(CLEAN.encode())
    frame = frame.select(
        pl.struct("colour", "kind").alias("record"), pl.all(), patient=pl.int_range(40)
    )
    frame.write_parquet(
        tmp_path / "t.parquet", metadata={"pandas": '{"index_columns": ["patient"]}'}
    )
    data = read(tmp_path, None, "t.parquet")
    assert (data.signature.target, set(data.left_out)) == ("kind", {"record", "patient"})


def test_a_code_holds_in_another_column_only_if_it_is_far_there_too(tmp_path):
    frame = pd.DataFrame({"wind": [999, *range(19)] * 2, "hPa": range(1005, 1045), "t": range(40)})
    features = read(tmp_path, frame.join(FRAME).to_csv(index=False)).signature.features
    assert [feature.notation.gap_numbers for feature in features[:3]] == [(999,), (), (999,)]


def test_numbers_that_two_programs_wrote_stay_numbers(tmp_path):
    rows = [f"{n % 8 / 4:{form}},{n % 8 / 4:{form}}" for form in ("g", ".2f") for n in range(40)]
    data = read(tmp_path, "\n".join(["x,y", *rows]))
    assert not data.signature.classes + data.signature.features[0].categories


def test_rows_that_only_resemble_other_lines_are_kept(tmp_path):
    rows = "".join(f"{'#' * (n % 3 == 0)}bolt {n},({n}.5),{n % 2}\n" for n in range(30))
    assert read(tmp_path, f"item,owed,y\n{rows}Max,(3.5),1\n").n_rows == 31
    assert read(tmp_path, f"item,owed,y\n{rows}Min,1,1\nMax,2,1\nSD,1,1\n").n_rows == 30


def test_durations_are_left_out(tmp_path):
    frame = pl.read_csv(CLEAN.encode()).select(pl.duration(seconds="größe").alias("took"), pl.all())
    frame.write_parquet(tmp_path / "t.parquet")
    assert read(tmp_path, None, "t.parquet").left_out == {"took": "dates or times"}
