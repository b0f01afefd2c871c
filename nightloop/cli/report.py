from pathlib import Path

import click

from nightloop.cli.shared import task_commands
from nightloop.state.project import Project
from nightloop.system import files
from nightloop.views.markdown import report
from nightloop.views.summary import Summary
lazy from nightloop.views.markdown import pull_request
lazy from nightloop.views.web import pages


@click.command()
@click.option("--html", is_flag=True, help="Write one self-contained page, and print its path.")
@click.option("--pr", is_flag=True, help="Print the description that `pr` would give a pull request.")
@click.option("--base", metavar="BRANCH", default="", help="With --pr: what it merges into. Default: the main branch.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@task_commands.with_state
def main(project: Project, html: bool, pr: bool, base: str, output: Path | None) -> None:
    """Write the night up. With no option, prints .loop-agent/report.md."""
    if (html and pr) or (base and not pr):
        raise click.UsageError("Choose one of --html and --pr. --base goes with --pr.")
    summary = Summary(project)
    text = report.save(summary)
    if pr:
        text = pull_request.Description(summary, base).body()
    if html:
        text = pages.project(summary)
    if output:
        output.write_text(text, "utf-8")
    elif html:
        output = project.state / "reports" / f"night-{summary.run.id if summary.run else 'none'}.html"
        output.parent.mkdir(exist_ok=True)
        files.write_atomic(output, text, sync=False)
    click.echo(f"{output}\n" if output else text, nl=False)
