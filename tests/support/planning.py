"""Scripts for the setup stage."""

from nightloop.backlog import Backlog, lint
from support.project import PASS, task

TWO_TASKS = task("1") + task("2", depends="Task 1")
KEEP_PROMPT = 'cp "$SCRATCH/prompt.$LOOP_STAGE.$LOOP_TASK_ID.$LOOP_ATTEMPT" "$SCRATCH/$LOOP_STAGE.$call"'


def says(text):
    return f"cat <<'END'\n{text}\nEND"


def in_turn(*scripts):
    """The first script on the stage's first call, and so on. The last one repeats. Each prompt is kept."""
    cases = "".join(f"{number})\n{script}\n;;\n" for number, script in enumerate(scripts[:-1], 1))
    count = 'call=$(grep -c "^$LOOP_STAGE " "$SCRATCH/calls")'
    return f"{count}\n{KEEP_PROMPT}\ncase $call in\n{cases}*)\n{scripts[-1]}\n;;\nesac"


def set_up(project, *answers, critic=(PASS,)):
    project.agent(setup_agent=in_turn(*map(says, answers or [TWO_TASKS])), setup_critic=in_turn(*critic))


def prompt(project, stage, call=1):
    return (project.scratch / f"{stage}.{call}").read_text()


def drafts(project):
    return "".join(path.read_text() for path in project.state.glob("drafts/*.md"))


def on_disk(folder):
    """Every file but git's objects, which an unreferenced one may join."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "objects" not in path.parts}


def backlog(project):
    found = Backlog(project.read(".loop-agent/backlog.md"))
    assert not lint(found)
    return found
