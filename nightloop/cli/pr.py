import click

from nightloop.cli.shared import task_commands
from nightloop.cli.shared.dialogue import say
from nightloop.errors import command
from nightloop.state.project import Project
lazy from nightloop.forge import pull_requests, push, target
lazy from nightloop.run.runtime import open_runtime
lazy from nightloop.views import formatting
lazy from nightloop.views.markdown import pull_request
lazy from nightloop.views.summary import Summary


@click.command()
@click.option("--base", metavar="BRANCH", default="", help="What it merges into. Default: the default branch.")
@click.option("--title", metavar="TEXT", default="", help="For a new pull request. Default: from the commits.")
@task_commands.with_state
def main(project: Project, base: str, title: str) -> None:
    """Push this branch, and open or update its draft pull request with your own `gh`.

    It never forces or merges, and never pushes the default branch.
    """
    runtime = open_runtime(project, project.settings())
    where = target.of(runtime.repo)
    commit = runtime.repo.resolve(f"refs/heads/{where.branch}")
    into = pull_requests.base_for(where, commit, base)
    description = pull_request.Description(Summary(project), into.commit, commit)

    if push.send(runtime, where, commit):
        say(f"Pushed {where.branch} to {where.remote}.")
    if others := description.other_commits:
        say(f"It also has {formatting.count(others, 'commit')} that no task made, and that {into.branch} lacks.")
    if not (existing := where.open_pull_request):
        url = pull_requests.open_draft(where, into.branch, title.strip() or description.title, description.body)
        say(f"Opened a draft: {url}")
    elif pull_requests.update(where, existing, description.body):
        say(f"Updated {existing.url}")
    else:
        say(f"The description of {existing.url} was edited, so it stays. `{command('report --pr')}` prints a new one.")
