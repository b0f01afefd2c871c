import json
import math
from typing import Any

import click

from nightloop.cli import run as run_command
from nightloop.cli.shared.options import on_terminal, with_any_project, with_project
from nightloop.errors import UserError, command
from nightloop.state import known_projects
from nightloop.state.project import Project
lazy from nightloop.model.exceptions import StopRun
lazy from nightloop.modes.experiments import advice, board, board_template, external_results
lazy from nightloop.modes.experiments.run import ExperimentRun
lazy from nightloop.run.runtime import open_runtime
lazy from nightloop.views import run_observers
lazy from nightloop.views.experiment_summary import ExperimentSummary
lazy from nightloop.views.json import experiment_json
lazy from nightloop.views.markdown import report
lazy from nightloop.views.summary import Summary
lazy from nightloop.views.terminal import experiment_status


def _as_in_run(*names: str) -> list[click.Parameter]:
    return [option for option in run_command.main.params if option.name in names]


@click.group()
def main() -> None:
    """Improve a number. A change is kept only if it beats the baseline beyond noise, and every guardrail holds."""


@main.command()
@click.option("--objective", help="What to improve, in a sentence.")
@click.option("--command", help="Prints the metric as its last line.")
@click.option("--direction", type=click.Choice(["lower", "higher"]), help="Which is better.")
@click.option("--files", multiple=True, metavar="PATH", help="What agents may change. Repeat it for more.")
@click.option("--name", help="The metric's name.")
@click.option("--measuring", multiple=True, metavar="PATH", help="What does the measuring, and may not change.")
@click.option("--verify", multiple=True, metavar="COMMAND", help="Proves that the code still works.")
@click.option("--repeats", type=click.IntRange(1), help="Measurements of each side. Default: 12.")
@click.option("--min-gain", metavar="N|N%", help="The least gain worth keeping.")
@click.option("--target", metavar="N", help="Hand back once the metric gets there.")
@click.option("--quota", type=click.IntRange(0), help="Routes that may be tried in all. Default: 20.")
@click.option("--allow-write", is_flag=True, help="Let `experiment run` change code and commit it.")
@with_any_project
def init(project: Project, **given: Any) -> None:
    """Write .loop-agent/board.yaml. Flags fill it in; the rest is yours to edit."""
    if on_terminal() and not project.board_file.exists():
        given["objective"] = given["objective"] or click.prompt("What should improve?")
        given["command"] = given["command"] or click.prompt("Which command prints the number?")
        given["direction"] = given["direction"] or click.prompt("Better is", type=click.Choice(["lower", "higher"]))
        given["files"] = given["files"] or [click.prompt("What may agents change? (paths, with commas between)")]
    lacking = board_template.write(project, given)
    known_projects.register(project)
    if lacking:
        click.echo(f"Wrote {board.NAME}. Fill it in, and check it with `{command('experiment status')}`.\n{lacking}")
    else:
        then = "run -i 10" if given["allow_write"] else "baseline"
        click.echo(f"Wrote {board.NAME}. Read it over, then: {command(f'experiment {then}')}")


@main.command()
@click.argument("route", required=False)
@click.option("--json", "as_json", is_flag=True, help="For programs. Safe to share.")
@with_project
def status(project: Project, route: str | None, as_json: bool) -> int:
    """See the board, the readiness and the routes tried, or one ROUTE such as E3. Exits 1 if the board is invalid."""
    summary = ExperimentSummary(project)
    problem = summary.status.problem
    if not project.board_file.exists():
        raise UserError(problem)
    found = next((it for it in summary.status.routes if it.id == (route or "").upper()), None)
    if route and not found:
        raise UserError(f"No route has the id {route[:40]}. `{command('experiment status')}` lists them.")
    if as_json:
        data = experiment_json.one_route(summary.status, found) if found else experiment_json.overview(summary)
        click.echo(json.dumps(data, indent=2))
    else:
        click.echo(experiment_status.one_route(summary.status, found) if found else experiment_status.overview(summary))
    return int(bool(problem))


@main.command(params=_as_in_run("iterations", "cli", "fallback", "wait", "until", "skip", "allow_red"))
@click.option("--allow-write", is_flag=True, help="Opt in, for this run, to changing code and committing it.")
@with_project
def run(
    project: Project,
    iterations: int | None,
    until: float,
    skip: set[str],
    allow_red: bool,
    allow_write: bool,
    **flags: object,
) -> int:
    """Try routes, one at a time: -i N of them, or else until the board says to hand back.

    Exits 0 when done or awaiting a result, 1 when it needs you, and 2 at a usage limit.
    """
    if not (board.load(project).allow_write or allow_write) and on_terminal():
        allow_write = click.confirm("May this run change the board's files, and commit what helps?")
    runtime = open_runtime(project, project.settings(jobs=1, **flags), skip=skip)
    with run_observers.attached(project, runtime.settings, runtime.events):
        experiment = ExperimentRun(runtime, allow_write=allow_write)
        return experiment.run(math.inf if iterations is None else iterations, deadline=until, allow_red=allow_red)


@main.command()
@with_project
def baseline(project: Project) -> int:
    """Measure the branch as it is. No agent runs, and no code changes."""
    runtime = open_runtime(project, project.settings(jobs=1))
    with run_observers.attached(project, runtime.settings, runtime.events):
        return ExperimentRun(runtime).baseline()


@main.command()
@click.argument("target", default="", metavar="[ID|baseline]")
@click.option("--value", "values", multiple=True, help="1.5, or 1.5,1.6,1.4, or a guardrail's NAME=12.")
@click.option("--baseline", multiple=True, help="The same for the code without the change, measured in the same place.")
@click.option("--route", default="", metavar="TEXT", help="Add a change that was tried elsewhere to the history.")
@click.option("--commit", default="", help="The commit that was measured. Another one's result is refused.")
@click.option("--fingerprint", default="", help="The evaluation's LOOP_FINGERPRINT. Another one's result is refused.")
@click.option("--failed", is_flag=True, help="There will be no result, so give the route up.")
@with_project
def record(project: Project, **given: Any) -> None:
    """Take a result that was produced elsewhere, for the route or baseline that awaits it."""
    if bool(given["values"]) == given["failed"]:
        raise click.UsageError("Give either --value or --failed.")
    if given["route"] and (given["target"] or given["commit"] or given["failed"]):
        raise click.UsageError("--route adds a new route, so it takes no ID, --commit or --failed.")
    click.echo(external_results.record(project, external_results.ExternalResult(**given)))
    report.save(Summary(project))


@main.command(params=_as_in_run("cli"))
@with_project
def advise(project: Project, **flags: object) -> int:
    """Ask the planner for the next route. Nothing changes."""
    try:
        click.echo(advice.advise(open_runtime(project, project.settings(**flags))))
    except StopRun as stop:  # which keeps a usage limit's exit code
        click.echo(f"nightloop: {stop}", err=True)
        return stop.code
    return 0
