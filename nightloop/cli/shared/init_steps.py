"""The steps of `init` that ready the repository and the machine, each with its question."""

from collections.abc import Sequence

import click

from nightloop.agents.project_sandbox import make_sandbox
from nightloop.cli.shared.dialogue import Dialogue, say
from nightloop.errors import UserError
from nightloop.setup import gitignore, repository
from nightloop.state.project import Project
from nightloop.system.git import Git, Repo
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import one_line, some
from nightloop.system.workspace import worktreeinclude

_PATHS_SHOWN = 40


def make_repository(dialogue: Dialogue, project: Project) -> Repo:
    if not repository.exists(project.root):
        if not dialogue.confirm(f"{project.root} is not a git repository. Make it one?"):
            raise UserError("Nightloop works through git commits. Run this again in a repository, or let it make one.")
        Git(project.root)("init", "-q")
    repo = Repo(project.root)
    repo.require_version()
    if unfinished := repo.unfinished():
        raise UserError(f"A {unfinished} is half done here. Finish it, or `git {unfinished} --abort`, and try again.")
    return repo


def make_branch(dialogue: Dialogue, repo: Repo, prefix: str) -> None:
    if repo.branch() and repo.branch().startswith(prefix):
        return
    name = f"{prefix or 'loop/'}work"
    if repo.resolve(f"refs/heads/{name}"):
        say(f"Runs need another branch than this one. Go to yours: git switch {name}")
    elif dialogue.confirm(f"Create the branch {name} and switch to it?"):
        repo.git("switch", "-q", "-c", name)
        say(f"Switched to the new branch {name}.")
    else:
        say(f"Before a run, make the branch: git switch -c {name}")


def ignore_and_commit(dialogue: Dialogue, project: Project, repo: Repo, docs: Sequence[str], named: bool) -> None:
    before = repository.Files(project.root)
    if added := gitignore.add_usual(project.root, before.tracked, before.untracked):
        say(f"Added to .gitignore: {' '.join(added)}")
    paths, withheld = repository.Files(project.root).to_commit(repo, docs, named)
    if withheld:
        say(f"Left out, since they look secret or are over 5 MB: {one_line(some(withheld, _PATHS_SHOWN), 2000)}")
    offer_commit(dialogue, repo, paths, "Prepare the project for Nightloop")
    if not repo.resolve("HEAD"):
        raise UserError("There is no commit yet, and agents see only commits. Make one, and run this again.")
    if dirty := repo.dirty():
        say(f"Agents will not see your uncommitted changes to {one_line(some(dirty))}.")


def offer_commit(dialogue: Dialogue, repo: Repo, paths: list[str], message: str) -> None:
    listed = some(list(map(one_line, paths)), _PATHS_SHOWN)
    if paths and dialogue.confirm(f"Agents see only commits. Commit {listed}?"):
        repository.require_identity(repo)
        repository.commit(repo, paths, message)
        say(f"Committed {listed}.")


def offer_secret_files(dialogue: Dialogue, project: Project, repo: Repo) -> None:
    """With nobody to ask, workspaces get none of them."""
    is_new = not (repo.top / worktreeinclude.NAME).exists()
    for secret in worktreeinclude.ignored_secret_files(repo):
        name = one_line(secret.path)
        if secret.database and "LOOP_JOBS" not in project.settings().sources:
            project.configure({"LOOP_JOBS": "1"})
            say(
                f"{name} names a database. A rollback cannot undo writes there, so tasks go one at a time: LOOP_JOBS=1."
            )
        elif secret.database:
            say(f"{name} names a database. A rollback cannot undo writes there, and all tasks in flight share it.")
        if secret.included or secret.substituted:
            continue
        options = {"nothing": f"(agents and tests go without {name})"}
        options |= {"substitute": f"({secret.substitute}, under the name {name})"} if secret.substitute else {}
        options |= {"include": f"(the real file, which agents can then read; listed in {worktreeinclude.NAME})"}
        choice = dialogue.choose(f"What do workspaces get for {name}?", options, "nothing")
        if choice == "nothing":
            say(f"Workspaces do not get {name}. If tests need it, list it in {worktreeinclude.NAME}.")
        else:
            (worktreeinclude.include if choice == "include" else worktreeinclude.include_substitute)(repo, secret)
    if is_new and not repo.prefix and (repo.top / worktreeinclude.NAME).exists():
        offer_commit(dialogue, repo, [worktreeinclude.NAME], "List the ignored files that workspaces get")


def require_sandbox(dialogue: Dialogue, project: Project) -> None:
    """Only a person's own yes switches it off."""
    try:
        require_confinement(make_sandbox(project, project.settings()))
    except UserError as error:
        if not dialogue.asks:
            raise
        say(f"\n{error}\nWithout it, agents and the code that they write can read and change all that you can.")
        if not click.confirm("Run without a sandbox (LOOP_RISK_MODE=unattended)?", default=False):
            raise UserError("Your answers are saved. Fix the sandbox, and run this again.") from error
        project.configure({"LOOP_RISK_MODE": "unattended"})
