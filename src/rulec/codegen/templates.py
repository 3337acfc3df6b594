"""Renders the files in templates/."""

from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from rulec.files import shipped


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
