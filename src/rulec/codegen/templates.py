"""Renders the files in templates/."""

import re
from functools import cache
from textwrap import fill

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from rulec.files import shipped

_WIDTH = 100


@cache
def _environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(shipped("templates")),
        undefined=StrictUndefined,
        autoescape=select_autoescape(["html.j2"]),
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # Optimising a template takes longer than rendering it.
    )


def render(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.j2").render(values)


def short_lines(source: str) -> str:
    """C with its long lines broken at spaces, but for directives and those with a string."""

    def broken(line: str) -> str:
        code = line.lstrip()
        has_string = '"' in code.partition("/*")[0] and not code.startswith("* ")
        if len(line) <= _WIDTH or code[0] == "#" or has_string:
            return line
        indent = " " * (len(line) - len(code) + 4)
        if max(map(len, code.split())) + len(indent) > _WIDTH:  # A long run of nested calls.
            line = re.sub(r"(\w\()(?=\w+\()", r"\1 ", line)
        return fill(
            line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    return "\n".join(map(broken, source.split("\n")))
