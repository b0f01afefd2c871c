import click

from nightloop.cli.shared.dialogue import Dialogue, accept, exits_at_a_limit, open_setup_runtime, say, sentence_of
from nightloop.cli.shared.options import with_project
from nightloop.errors import UserError
from nightloop.state.project import Project
from nightloop.state.settings import CLIS
from nightloop.system.text import one_line
lazy from nightloop.backlog import Backlog, NewTask, lint
lazy from nightloop.setup import draft_requests


@click.command()
@click.argument("words", metavar="SENTENCE", nargs=-1, required=True)
@click.option("--no-agent", is_flag=True, help="Take the sentence as it is, for the whole project and its check.")
@click.option("--files", metavar="PATH", multiple=True, help="With --no-agent: what the task may change.")
@click.option("--verify", metavar="COMMAND", multiple=True, help="With --no-agent: what passes once it is done.")
@click.option("--cli", type=click.Choice(CLIS), help="The agent CLI.")
@click.option("-y", "--yes", is_flag=True, help="Accept the task if lint and the critic do.")
@with_project
@exits_at_a_limit
def main(
    project: Project,
    words: tuple[str, ...],
    no_agent: bool,
    files: tuple[str, ...],
    verify: tuple[str, ...],
    cli: str | None,
    yes: bool,
) -> None:
    """Make one task from a sentence. The setup agent reads the project to choose its files and its verify command."""
    sentence = sentence_of(words)
    if (files or verify) and not no_agent:
        raise click.UsageError("--files and --verify go with --no-agent.")
    if no_agent:
        say(f"Added Task {_as_it_is(project, sentence, files, verify)} to the backlog.")
    else:
        dialogue = Dialogue(yes)
        draft = draft_requests.add(open_setup_runtime(project, cli=cli), sentence, dialogue.answer)
        dialogue.approve(draft)
        accept(draft)


def _as_it_is(project: Project, sentence: str, files: tuple[str, ...], verify: tuple[str, ...]) -> str:
    verify = verify or (project.settings().check,)
    if not all(verify):
        raise UserError("A task needs a verify command. Pass --verify COMMAND, or set the project check, LOOP_CHECK.")
    title = one_line(sentence, 200)
    task = NewTask(title, files or ("**",), verify, description=sentence, criteria=(title,))
    if problems := lint(Backlog("").add([task])):
        raise UserError(problems[0].message.removeprefix("Task 1: "))
    return list(project.edit_backlog(lambda backlog: backlog.add([task])).tasks)[-1]
