"""The steps of `init` that ready the repository and the machine, each with its question."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from nightloop.agents.project_sandbox import make_sandbox
from nightloop.attempt import subject
from nightloop.attempt.subject import Topic, history
from nightloop.backlog import Backlog
from nightloop.cli.shared.dialogue import Dialogue, accept, say
from nightloop.errors import UserError
from nightloop.run.runtime import Runtime
from nightloop.setup import agent_answer, gitignore, night_branch, repository
from nightloop.setup.draft import Draft
from nightloop.state.project import Project
from nightloop.system.git import Git, Repo
from nightloop.system.sandbox.probe import require_confinement
from nightloop.system.text import one_line, some
from nightloop.system.workspace import git_filters, worktreeinclude

_PATHS_SHOWN = 40


@contextmanager
def repository_on_trial(project: Project) -> Iterator[Repo]:
    """Only git can say what a first commit would hold. So a repository is made, and taken away if the body fails."""
    is_new = not repository.exists(project.root)
    is_ours = is_new and not (project.root / ".git").exists()
    if is_new:
        Git(project.root)("init", "-q")
    repo = Repo(project.root, lambda it: git_filters.for_checkout(make_sandbox(project, project.settings(), it), it))
    try:
        repo.require_version()
        if name := repo.unfinished():
            raise UserError(f"A {name} is half done here. Finish it, or `git {name} --abort`, and try again.")
        yield repo
    except BaseException:
        if is_ours and not repo.git("for-each-ref"):
            shutil.rmtree(project.root / ".git")
        raise


def go_to_branch(repo: Repo, name: str) -> None:
    left = repo.branch()
    if name != left:
        night_branch.switch(repo, name)
        say(f"Switched to the branch {name}." + (f" {left} stays where it is." if left and repo.resolve(left) else ""))


def ignore_privately(project: Project, repo: Repo) -> None:
    """git's own list serves workspaces as well as `.gitignore` does, and needs no commit that nobody asked for."""
    files = repository.Files(project.root)
    wanted = gitignore.usual(project.root, files.tracked, files.untracked)
    from_the_top = [gitignore.from_the_top(pattern, repo.prefix) for pattern in wanted]
    if added := gitignore.add(repo.common_dir / "info/exclude", from_the_top):
        say(f"Added to .git/info/exclude: {' '.join(added)}")


def ignore_and_commit(
    dialogue: Dialogue, project: Project, repo: Repo, docs: Sequence[str], named: bool = False
) -> None:
    before = repository.Files(project.root)
    wanted = gitignore.usual(project.root, before.tracked, before.untracked)
    if added := gitignore.add(project.root / gitignore.NAME, wanted):
        say(f"Added to .gitignore: {' '.join(added)}")
    paths, withheld = repository.Files(project.root).to_commit(repo, docs, named)
    if withheld:
        say(f"Left out, since they look secret or are over 5 MB: {one_line(some(withheld, _PATHS_SHOWN), 2000)}")
    offer_commit(dialogue, repo, paths, "Prepare the project for Nightloop")
    if not (repo.resolve("HEAD") or before.all):  # An empty folder.
        _commit(repo, [], "Initial commit")
    if not repo.resolve("HEAD"):
        raise UserError("There is no commit yet, and agents see only commits. Make one, and run this again.")
    if dirty := repo.dirty():
        say(f"Agents will not see your uncommitted changes to {one_line(some(dirty))}.")


def offer_commit(dialogue: Dialogue, repo: Repo, paths: list[str], title: str) -> None:
    listed = some(list(map(one_line, paths)), _PATHS_SHOWN)
    if paths and dialogue.confirm(f"Agents see only commits. Commit {listed}?"):
        _commit(repo, paths, title)
        say(f"Committed {listed}.")


def _commit(repo: Repo, paths: list[str], title: str) -> None:
    repository.require_identity(repo)
    topic = Topic(title, [repo.prefix + path for path in paths], "chore")
    repository.commit(repo, paths, subject.write(topic, history.read(repo, repo.branch())))


def accept_plan(dialogue: Dialogue, runtime: Runtime, draft: Draft) -> None:
    """Shows the draft. Once it is approved, takes its tasks, and the checks and ignore patterns that it proposes."""
    project = runtime.project
    dialogue.approve(draft)
    proposed, tasks = agent_answer.proposals(draft.text), Backlog(draft.text).tasks.values()
    for name, check in proposed.checks.items():
        project.configure({name: check})
        say(f"{name} is `{check}`. It gates from its first green.")
    needed = [*repository.Files(project.root).tracked, *(path for task in tasks for path in task.files)]
    has_own_edits = runtime.repo.prefix + gitignore.NAME in runtime.repo.dirty()
    if added := gitignore.add_proposed(project.root, proposed.ignore, needed):
        say(f"Added to .gitignore: {' '.join(added)}")
        if not has_own_edits:
            offer_commit(Dialogue(yes=True), runtime.repo, [gitignore.NAME], "Ignore what the project generates")
    accept(draft)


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
