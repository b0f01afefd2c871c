"""What a branch's pull request still needs, for `import --pr`."""

from nightloop import importers
from nightloop.errors import UserError, command
from nightloop.forge import failed_checks, review_comments, target
from nightloop.state.project import Project
from nightloop.system.git import Repo


def read(project: Project) -> importers.Reading:
    where = target.of(Repo(project.root))
    pull_request, branch = where.open_pull_request, where.branch
    if not pull_request:
        raise UserError(f"{branch} has no open pull request. Switch to the branch that has, or run `{command('pr')}`.")
    notes: list[str] = []
    if not where.repo.is_ancestor(pull_request.head.sha, "HEAD"):
        notes.append(f"The pull request has commits that you lack. Before the run: git pull {where.remote} {branch}")
    open_sources = [task.source for task in project.backlog_or_empty().tasks.values() if task.state != "done"]
    tasks = [
        *review_comments.unresolved(where.base, pull_request, notes),
        *failed_checks.failed(where.base, pull_request, open_sources, notes),
    ]
    return importers.from_outside("pull-request", pull_request.url, tasks, notes)
