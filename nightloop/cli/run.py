import math
import re
import time
from datetime import datetime, timedelta
from functools import cache

import click

from nightloop.cli.shared.dialogue import exits_at_a_limit, sentence_of
from nightloop.cli.shared.options import on_terminal, with_project
from nightloop.model import steps
from nightloop.state.project import Project
from nightloop.state.settings import CLIS
lazy from nightloop.cli.shared import pull_request_steps, sentence_start, variable_questions
lazy from nightloop.run import session
lazy from nightloop.run.runtime import open_runtime
lazy from nightloop.views import run_observers

_USUAL_ATTEMPTS = 30


def _deadline(_context: click.Context, _option: click.Parameter, text: str | None) -> float:
    if text is None:
        return math.inf
    if match := re.fullmatch(r"\+?(\d+)([smh])", text):
        return time.time() + int(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2]]
    now = datetime.now()
    for form in ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"):
        try:
            moment = datetime.combine(now, datetime.strptime(text.replace(" ", ""), form).time())
        except ValueError:
            continue
        return (moment if moment > now else moment + timedelta(days=1)).timestamp()
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise click.BadParameter("give a time such as 07:00, 7am, 2030-01-31T07:00 or 8h.") from None


def _skips(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> set[str]:
    names = set(" ".join(texts).replace(",", " ").split())
    if not names <= set(steps.SKIPPABLE):
        raise click.BadParameter(f"only {', '.join(steps.SKIPPABLE)} can be skipped. Gates and verify always run.")
    return names


def _sentence(_context: click.Context, _argument: click.Parameter, words: tuple[str, ...]) -> str:
    sentence = sentence_of(words) if words else ""
    if re.fullmatch(r"[!-~]+", sentence):  # Such as `run 30`, which would otherwise be planned and paid for.
        raise click.BadParameter(f"{sentence!r} is one word. Say what should be done, or see --help for the options.")
    return sentence


@click.command()
@click.argument("sentence", metavar="[SENTENCE]", nargs=-1, callback=_sentence)
@click.option("-i", "--iterations", type=click.IntRange(0), help="New attempts to start in this run.")
@click.option("-j", "--jobs", type=click.IntRange(1), help="Agents at work at once. Default: 4.")
@click.option("--cli", type=click.Choice(CLIS), help="The agent CLI.")
@click.option("--fallback", type=click.Choice(CLIS), help="Go on with this CLI during a usage limit.")
@click.option("--wait/--no-wait", default=None, help="Sleep through a usage limit, or exit 2.")
@click.option("--until", metavar="TIME", callback=_deadline, help="Stop by then: 07:00, 7am or 8h.")
@click.option(
    "--skip", metavar=",".join(steps.SKIPPABLE), multiple=True, callback=_skips, help="Leave out those stages."
)
@click.option("--allow-red", is_flag=True, help="Start although the project check fails.")
@click.option("--pr", is_flag=True, help="At the end, push the branch and open or update its draft pull request.")
@click.option("--here", is_flag=True, help="With a sentence: stay on this branch, even if it is the default one.")
@click.option("-y", "--yes", is_flag=True, help="With a sentence: accept the tasks if lint and the critic do.")
@with_project
@exits_at_a_limit
def main(
    project: Project,
    sentence: str,
    iterations: int | None,
    until: float,
    skip: set[str],
    allow_red: bool,
    pr: bool,
    here: bool,
    yes: bool,
    **flags: object,
) -> int:
    """Work through the backlog. Each task is planned, made, checked and reviewed, then committed or rolled back.

    A SENTENCE is first made into tasks, on a night branch, and needs no `init`.

    Exits 0 when done or out of attempts, 1 when it needs you, and 2 at a usage limit.
    """
    is_unbounded = iterations is None and until == math.inf
    rehearse_pr = cache(lambda: pull_request_steps.rehearse(project) if pr else "")
    if sentence:  # It takes the defaults of the questions that a plain run asks.
        iterations = _USUAL_ATTEMPTS if is_unbounded else iterations
        if on_terminal() and "LOOP_WAIT" not in project.settings(**flags).sources:
            flags["wait"] = True
        if not sentence_start.prepare(project, sentence, flags, deadline=until, here=here, yes=yes, check=rehearse_pr):
            return 0
    elif on_terminal():
        project.backlog()
        if is_unbounded:
            question = "How many attempts may this run start?"
            iterations = click.prompt(question, default=_USUAL_ATTEMPTS, type=click.IntRange(1))
        _ask_for_missing_settings(project, flags)
    elif is_unbounded:
        raise click.UsageError("Say how many attempts to start, as in `-i 30`, or when to stop, as in `--until 07:00`.")
    project.backlog()
    runtime = open_runtime(project, project.settings(**flags), skip=skip)
    if on_terminal() and not sentence and variable_questions.ask(runtime):
        runtime = open_runtime(project, project.settings(**flags), skip=skip)
    with run_observers.attached(project, runtime.settings, runtime.events):
        pr_base = rehearse_pr()  # In here, a run that a timer started reports its refusal.
        attempts = math.inf if iterations is None else iterations
        code = session.run_backlog(runtime, iterations=attempts, deadline=until, allow_red=allow_red).code
    return pull_request_steps.after_run(runtime, pr_base, code) if pr else code


def _ask_for_missing_settings(project: Project, flags: dict[str, object]) -> None:
    if "LOOP_WAIT" not in project.settings(**flags).sources:
        wait = click.confirm("At a usage limit, wait for the reset and go on?", default=True)
        project.configure({"LOOP_WAIT": str(int(wait))})
    if "LOOP_PROPOSALS" not in project.settings(**flags).sources:
        question = "When a critic proposes to widen a task's Files or to split it, apply that without waiting for you?"
        project.configure({"LOOP_PROPOSALS": "apply" if click.confirm(question, default=True) else "wait"})
