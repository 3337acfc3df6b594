"""The commands for what users write themselves: rules and grammars."""

from typing import Any

import click

from rulec.cli.console import json_option, notice
from rulec.cli.delivery import check_outputs, deliver, output_options
from rulec.cli.training import direction_options, directions, load_data, table_options


@click.command("compile")
@click.argument("rule_path", metavar="RULE.txt")
@click.option("--data", required=True, help="The table that gives the columns and the classes.")
@click.option("--refit", is_flag=True, help="Fit the rule's constants to the table.")
@direction_options
@output_options
@table_options
@json_option
def compile_rule(rule_path: str, data: str, refit: bool, **given: Any) -> None:
    """Turn a written or edited rule into a model."""
    from rulec.written import adopt, written_rule

    check_outputs(given)
    dataset = load_data(data, given).data
    rule = written_rule(rule_path, dataset)
    deliver(adopt(rule, dataset, refit, directions(given, dataset)), given)


@click.command()
@click.argument("name", metavar="NAME_OR_FILE")
@click.option("--data", help="Check columns and classes against this table.")
@click.option("--samples", type=click.IntRange(0, 10_000), default=8, show_default=True)
@click.option("--seed", type=int, default=0)
@table_options
def grammar(name: str, data: str | None, samples: int, seed: int, **given: Any) -> None:
    """Check a grammar and print samples of it."""
    from rulec.grammar.preview import bind_without_data, sample_texts
    from rulec.search.genome.language import bind_to_data

    if data is None:
        bound = bind_without_data(name)
    else:
        bound = bind_to_data(name, load_data(data, given).data)
    for warning in bound.warnings:
        notice(f"Warning: {warning}")
    count = sum(map(len, bound.productions.values()))
    unchecked = " Give --data to check its columns too." * (data is None)
    notice(f"{bound.name} is valid, with {count:,} alternatives.{unchecked}")
    for text in sample_texts(bound, samples, seed):
        click.echo(f"{text}\n")
