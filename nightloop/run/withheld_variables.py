"""Finds the withheld variables that the project may need. A suite can skip its tests without one, and still pass."""

import os

from nightloop.run.runtime import Runtime
from nightloop.system.secrets import matches


def undecided(runtime: Runtime) -> list[str]:
    """Those that the project's files or commands mention, and that no setting has passed or withheld."""
    settings, secrets, repo = runtime.settings, runtime.sandbox.secrets, runtime.repo
    names = [name for name in secrets.withheld if os.environ[name] and not matches(name, settings.withheld)]
    names = [name for name in names if not name.startswith("LOOP_")]
    if not names:
        return []
    tasks = runtime.project.backlog_or_empty().tasks.values()
    commands = [*settings.checks, *(line for task in tasks if task.state != "done" for line in task.verify)]
    # The secrets that a workflow names are those of the forge.
    paths = (f"./{repo.prefix}", ":(exclude,glob)**/.github/**")
    search = ("grep", "--no-color", "-h", "-o", "-w", "-I", "-F", "-f", "-", runtime.delivery.destination.tip())
    in_files = repo.bare.attempt(*search, "--", *paths, stdin="\n".join(names)).out
    return [name for name in secrets.withheld_named_in("\n".join([in_files, *commands])) if name in names]


def record(runtime: Runtime) -> list[str]:
    """For `status`, which may be run in a shell that lacks the variables."""
    names = undecided(runtime)
    if names != runtime.journal.read().undecided_variables:
        with runtime.journal.edit() as state:
            state.undecided_variables = names
    return names
