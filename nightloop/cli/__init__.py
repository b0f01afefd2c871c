"""The command line. A file a command, imported only when it is called, so that `status` stays instant."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from nightloop import __version__
from nightloop.errors import EXIT_INTERRUPTED, EXIT_NEEDS_USER, EXIT_USAGE, Interrupted, UserError, program
lazy from nightloop.system.text import plain

# Command `a-b` is the function `main` of the module `a_b` beside this file.
SECTIONS = {
    "A night's work": {
        "init": "Set a project up, and make its backlog.",
        "run": "Work through the backlog, or start from a sentence.",
        "status": "See what needs you, what landed and what is next.",
        "logs": "See what agents are doing and have done.",
        "doctor": "Check the set-up, and say how to fix it.",
        "demo": "Watch a night on a toy project. Needs no account.",
    },
    "The backlog": {
        "add": "Make one task from a sentence.",
        "import": "Take the tasks from another tool's file, or from GitHub.",
    },
    "Decisions": {
        "show": "See a task's attempts: plan, diff, output, findings.",
        "retry": "Give a blocked task another go.",
        "answer": "Answer an agent's question.",
        "accept": "Apply a proposal, overrule a refusal, or call a task done.",
        "skip": "Set a task aside.",
        "restore": "Get a rejected attempt as a branch.",
        "revise": "Say what should change in a landed task.",
        "undo": "Revert a landed task and reopen it.",
        "recover": "Put back a state folder that was deleted.",
        "reward": "Record your judgment of a run or task.",
        "pause": "Start no more tasks for now.",
        "resume": "Go on after a pause, or end a wait early.",
        "stop": "End the run after the tasks in flight.",
    },
    "Reports": {
        "report": "Write the night up as Markdown, HTML or a PR body.",
        "pr": "Push the branch, and open or update a draft pull request.",
        "dashboard": "Serve live pages for all your projects.",
    },
    "Other ways to work": {
        "exec": "Run one headless agent turn.",
        "review": "Run the critic on your own change.",
        "experiment": "Improve a number, and keep what really helped.",
        "completion": "Print the shell completion script.",
    },
    "Inside the Codex TUI": {
        "bootstrap-message": "Print the message to paste into the TUI.",
        "attach": "Steer the open TUI, turn by turn.",
        "snapshot": "Print the state in five lines.",
        "heartbeat": "Print the body for /goal.",
        "should-run": "For the agent: may it work now?",
        "claim": "For the agent: take a task and a workspace.",
        "submit": "For the agent: have the work checked and landed.",
        "ask": "For the agent: put a question to the user.",
    },
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        found: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").main
        found.name = cmd_name
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--project", metavar="DIR", help="The project. Default: the current repository.")
@click.version_option(__version__, message="nightloop %(version)s")
def nightloop(project: str | None) -> None:
    """Works through a backlog with your coding agent, and commits only what passed real checks."""


def main() -> NoReturn:
    gc.set_threshold(20_000)  # importing makes no garbage, and searching for it is a tenth of a short command
    # Set by a git hook or alias that started us, these would point every git command at the wrong files.
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"):
        os.environ.pop(name, None)
    try:
        sys.exit(nightloop(prog_name=program(), complete_var="_NIGHTLOOP_COMPLETE", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(EXIT_USAGE)  # click's own 2 would read as a usage limit
    except click.Abort, Interrupted:
        sys.exit(EXIT_INTERRUPTED)
    except (UserError, OSError) as error:
        advice = ". Fix that and run the same command again." if isinstance(error, OSError) else ""
        click.echo(f"nightloop: {plain(str(error))}{advice}", err=True)
        sys.exit(EXIT_NEEDS_USER)
    finally:
        gc.freeze()  # or Python takes every module apart on its way out
