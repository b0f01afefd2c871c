from collections.abc import Iterator
from typing import Literal

import click

from nightloop.cli.shared.dialogue import say
from nightloop.cli.shared.options import with_project
from nightloop.state.project import Project
from nightloop.state.settings import CLIS
from nightloop.system.text import plain, some
lazy from nightloop.modes.experiments import board, fingerprints
lazy from nightloop.setup.doctor import Doctor
lazy from nightloop.system.git import Repo

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
@click.option("--cli", type=click.Choice(CLIS), help="Check this CLI in place of the usual one.")
@with_project
def main(project: Project, cli: str | None) -> int:
    """Check the settings, git, the sandbox, each CLI in use, the backlog, the board and a workspace. Spends no tokens.

    Exits 1 if something would stop a run.
    """
    health = Doctor(project, cli=cli)
    say("Settings, and where each came from")
    for name, value, source in sorted(health.table(), key=lambda row: row[2] != "default"):
        say(f"  {f'{name}={value}':<52} {source}")
    say()
    problems = 0
    for topic, level, text in health.findings(board=lambda: _board(project)):
        problems += level == "problem"
        indented = plain(text).replace("\n", "\n" + " " * 19)
        click.echo(f"{click.style(f'{level:<8}', fg=_COLOURS[level])}{topic:<11}{indented}")
    say(f"\n{problems} to fix." if problems else "\nReady to run.")
    return int(problems > 0)


def _board(project: Project) -> Iterator[tuple[Literal["ok"], str]]:
    if project.board_file.exists():
        found = board.load(project)
        fingerprints.require_listed_files(Repo(project.root), found, "HEAD")
        yield "ok", f"It is valid. The files that measure: {some(list(found.measuring_files)) or 'none named'}."
