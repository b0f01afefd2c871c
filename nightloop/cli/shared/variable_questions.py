"""Asks about each variable that looks secret and that the project mentions."""

import click

from nightloop.run import withheld_variables
from nightloop.run.runtime import Runtime
from nightloop.state.project import Project
from nightloop.system.text import one_line


def ask(runtime: Runtime) -> bool:
    """Saves each answer, and returns whether there was any question."""
    names, project = withheld_variables.undecided(runtime), runtime.project
    for name in names:
        question = f"The project mentions {one_line(name)}, which looks secret. May agents and checks read it?"
        if click.confirm(question, default=False):
            project.configure({"LOOP_PASS_ENV": ",".join([*project.settings().passed, name])})
        else:
            withhold(project, [name])
    return bool(names)


def withhold(project: Project, names: list[str]) -> None:
    if names:
        project.configure({"LOOP_WITHHOLD_ENV": ",".join([*project.settings().withheld, *names])})
