import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import CONCRETE, mixed

ATTACK = "<script>document.title='run'</script><img src=x>"


def test_the_report_finds_interactions_and_only_those(rulec):
    Path("rule.txt").write_text("value = 20 * cement / water + 0.1 * age")
    rulec("compile", "rule.txt", "--data", CONCRETE, "-o", "m.json")
    rulec("report", "m.json", CONCRETE, "-o", "r.html")
    page = Path("r.html").read_text()
    assert re.findall(r"<tr><td>(\w+)</td><td>(\w+)</td>", page) == [("cement", "water")]
    assert {"Predicted against actual", "cement", "water", "age"} < set(
        re.findall("<figcaption>(.*)<", page)
    )
    assert (
        "not written by rulec"
        in rulec("report", "m.json", CONCRETE, "-o", "rule.txt", status=2).stderr
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_users_text_stays_text_in_a_browser(rulec, tmp_path):
    frame, labels = mixed()
    frame = frame.rename(columns={"size": f"size{ATTACK}"}).replace("red", f"red{ATTACK}")
    frame.assign(**{f"kind{ATTACK}": labels + ATTACK}).to_csv("t.csv", index=False)
    rulec("fit", "t.csv", "--method=gail", "-o", "m.json")
    rulec("report", "m.json", "t.csv", "-o", "r.html")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "r.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert not re.search("<script|<img", re.sub(r'"[^"<]*<script[^"]*"', "", page))
    shown = re.search(r'(?s)<pre id="rule">(.*?)</pre>', page)[1]
    assert html.unescape(shown) + "\n" == rulec("show", "m.json").stdout
    assert sum(map(int, re.findall(r'<td class="\w*">(\d+)<', page))) == len(labels)
