"""Renders the files in templates/."""

import re
from contextlib import suppress
from functools import cache
from pickle import UnpicklingError
from textwrap import fill

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from rulec.cache import cache_folder
from rulec.files import shipped

_WIDTH = 100


class _CompiledTemplates(FileSystemBytecodeCache):
    """Compiling the templates anew would take a tenth of a small fit."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, UnpicklingError):  # A damaged one is made again.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # A full disk is no reason to fail.
            super().dump_bytecode(bucket)


@cache
def _environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(shipped("templates")),
        undefined=StrictUndefined,
        autoescape=select_autoescape(["html.j2"]),
        trim_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(str(cache_folder()), "%s.template"),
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
