import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CONCRETE, QUICK, ROOT, WINE, mixed, wine

from rulec import RuleClassifier, RuleRegressor, load


def compiled(rulec, text, frame):
    frame.to_csv("t.csv", index=False)
    Path("r.txt").write_text(text)
    rulec("compile", "r.txt", "--data", "t.csv", "--task=regression", "-o", "m.json")
    return load("m.json")


FRAME = pd.DataFrame({"a": [0, 1, 2], "=b": [5, 3, 1], "c": [*"xxy"], "y": [1, 2, 4]})


def test_a_term_belongs_to_its_columns_and_a_product_is_shared(rulec):
    model = compiled(rulec, 'value = 10 + 2 * a + a * `=b`; if (c == "y") value += 7;', FRAME)
    # The typical row is a = 1, b = 3 and c = x, whose value is 15.
    assert model.explain(FRAME).tolist() == [[-6, 1, 0, 15], [0, 0, 0, 15], [4, -3, 7, 15]]
    lines = rulec("predict", "m.json", "t.csv", "--explain").stdout.splitlines()
    assert lines[0] == "prediction,score,base,a,'=b,c"
    assert lines[3] == "23.0,23.0,15.0,4.0,-3.0,7.0"


@pytest.mark.parametrize(
    "text",
    [
        "value = a + `=b` / 4; value = clamp(exp(value), 0, 8);",
        "value = log(a) + `=b`;",
        "t = a * `=b`; value = t; if (t > 2) value = value * 2 + a;",
        "value = a - `=b` + missing(a); value = square(value);",
        "value = 3;",
    ],
)
def test_shares_add_up_through_links_poles_and_gaps(rulec, text):
    model, rows = compiled(rulec, text, FRAME), pd.concat([FRAME, FRAME.assign(a=np.nan)])
    np.testing.assert_allclose(model.explain(rows).sum(axis=1), model.predict(rows), atol=1e-12)


@pytest.mark.parametrize("method", QUICK)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_shares_add_up_to_any_methods_scores(method, n_classes):
    frame, labels = wine()
    model = RuleClassifier(method=method, **QUICK[method]).fit(frame, labels.clip(upper=n_classes))
    shares = model.explain(frame)
    assert shares.shape == (178, *[3] * (n_classes > 2), 14)
    np.testing.assert_allclose(shares.sum(axis=-1), model.decision_function(frame), atol=1e-9)
    unused = sorted(set(range(13)) - set(model.rule_.used_columns))
    assert not shares[..., unused].any()


def test_the_command_explains_the_predicted_class(rulec):
    path = ROOT / "tests/models/additive.json"
    table = pd.read_csv(io.StringIO(rulec("predict", path, WINE, "--explain").stdout))
    np.testing.assert_allclose(table.iloc[:, 2:].sum(axis=1), table.score)
    np.testing.assert_allclose(load(path).decision_function(wine()[0]).max(axis=1), table.score)


def test_a_rule_of_many_columns_adds_up_too(rulec):
    frame = pd.read_csv(CONCRETE)
    model = compiled(rulec, f"value = sqrt({' + '.join(frame.columns[:-1])})", frame)
    np.testing.assert_allclose(model.explain(frame).sum(axis=1), model.predict(frame))
    with pytest.raises(ValueError, match="not fitted"):
        RuleRegressor().explain(frame)


def test_the_report_lists_terms_and_draws_tables(rulec):
    frame = mixed()[0].assign(y=np.arange(200) / 7)
    text = 'value = curve(size, 2: 0, 8: 3) + lookup(colour, "red": 2); if (size > 6) value += 5;'
    compiled(rulec, text, frame)
    rulec("report", "m.json", "t.csv", "-o", "r.html")
    page = Path("r.html").read_text()
    rows = re.findall(r"</code></td><td>(\d+)</td><td>([\d.]+)</td>", page)
    is_red, is_big = frame.colour == "red", frame["size"] > 6
    assert [int(count) for count, _ in rows] == [200, is_red.sum(), is_big.sum()]
    assert float(rows[2][1]) == pytest.approx(5 * is_big.std(ddof=0), abs=1e-3)
    charts = re.findall(r"(?s)<figcaption>value, by (\w+)<(.*?)</figure>", page)
    assert [name for name, _ in charts] == ["size", "colour"]
    assert charts[0][1].count('class="bar"') > 15 and charts[1][1].count('class="bar"') == 3
