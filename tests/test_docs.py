"""The manual's commands run, and its operator table is the real one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from rulec.rule.operators import OPERATORS
from rulec.rule.window_operators import WINDOW_OPERATORS

RUNNABLE = re.compile("^```(sh|python)$", re.MULTILINE)


def operator_table():
    lines = ["| Name | Meaning | Other names |", "| --- | --- | --- |"]
    for row in OPERATORS.values():
        meaning, aliases = row.c.replace("|", r"\|"), ", ".join(f"`{name}`" for name in row.aliases)
        lines.append(f"| `{row.name}({', '.join('abc'[: row.arity])})` | `{meaning}` | {aliases} |")
    return "\n".join(lines)


def test_the_operator_reference_is_current():
    assert operator_table() in (ROOT / "docs/grammars.md").read_text(), operator_table()


def test_every_window_operator_is_in_the_manual():
    page = (ROOT / "docs/logs.md").read_text()
    assert [name for name in WINDOW_OPERATORS if not re.search(rf"(?m)^\|.*`{name}\(", page)] == []


PAGES = [
    pytest.param(
        p, id=p.stem, marks=[pytest.mark.slow] * (p.stem not in ("README", "cli", "python"))
    )
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if RUNNABLE.search(p.read_text())
]


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    runners, ran = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}, 0
    # This environment stands in for the one that the README sets up, and is running its tests.
    text = re.sub(r"python3 -m venv .* && \.venv/bin/(pytest)?", "", page.read_text())
    text = text.replace(".venv/bin/", "")
    for language, name, body in re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```", text):
        if name:
            (tmp_path / name).write_text(body)
        elif language in runners:
            subprocess.run(
                [*runners[language], body],
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                check=True,
            )
            ran += 1
    assert ran
