from pathlib import Path

import click

from nightloop.errors import UserError, command
lazy from nightloop.cli import nightloop
lazy from nightloop.demo import experiment, night, staged


@click.command()
@click.option("--keep", metavar="DIR", type=click.Path(path_type=Path), help="Make the toy project here, and leave it.")
@click.option("--experiment", "measured", is_flag=True, help="Speed up a slow function, and keep what really helped.")
def main(keep: Path | None, measured: bool) -> None:
    """Watch a night on a toy project. The agent is a script, so it needs no account; all the rest is real."""
    scenario = (experiment if measured else night).SCENARIO
    click.echo(scenario.introduction)
    with staged(scenario, keep) as note:
        click.echo(note)
        for words in scenario.commands:
            click.secho(f"\n$ {command(words)}", bold=True)
            if code := nightloop.main(words.split(), standalone_mode=False):
                raise UserError(f"The demo's `{words}` exited {code}. `{command('doctor')}` may say why.")
    click.echo(f"\nThe project is in {keep}." if keep else "\nThe toy project is gone again; --keep DIR leaves it.")
    click.echo(f"For your own project: {command('experiment init' if measured else 'init')}")
