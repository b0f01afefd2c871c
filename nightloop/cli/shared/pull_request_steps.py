"""What `run --pr` does before the night and after it."""

import subprocess
import sys

from nightloop.cli.shared.dialogue import say
from nightloop.errors import EXIT_INTERRUPTED, UserError, command
from nightloop.forge import pull_requests, push, target
from nightloop.run.runtime import Runtime
from nightloop.state.project import Project
from nightloop.system.git import Repo
from nightloop.views.markdown.pull_request import Description, NothingLanded
from nightloop.views.summary import Summary


def rehearse(project: Project) -> str:
    """Finds now what would stop `pr` in the morning. Returns the commit that the work is to merge into."""
    if not project.settings().commit_on_pass:
        raise UserError("--pr needs commits, and LOOP_COMMIT_ON_PASS is off. Turn it on, or leave out --pr.")
    where = target.of(Repo(project.root))
    tip = where.repo.resolve("HEAD")
    base = pull_requests.base_for(where, tip)
    push.rehearse(where, tip)
    say(f"At the end, {where.branch} goes to {where.remote}, to be merged into {base.branch} of {where.base.name}.")
    return base.commit


def after_run(runtime: Runtime, base: str, exit_code: int) -> int:
    """Returns the exit code of the whole command."""
    if exit_code == EXIT_INTERRUPTED:
        say(f"Nothing was pushed. `{command('pr')}` pushes what has landed.")
        return exit_code
    if runtime.repo.branch() != runtime.branch:
        say(f"Nothing was pushed, since you have left {runtime.branch}. Switch back, and run `{command('pr')}`.")
        return exit_code or 1
    try:
        Description(Summary(runtime.project), base)
    except NothingLanded:
        say("No task has landed on this branch, so nothing was pushed.")
        return exit_code
    # Once the time given by --until has come, this process can start no sandboxed command, and the hook is one.
    done = subprocess.run([sys.executable, "-I", "-m", "nightloop", "pr", "--project", runtime.project.root])
    return exit_code or done.returncode
