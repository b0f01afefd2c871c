"""A real repository with a backlog, and a scripted agent to work on it."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from nightloop.model import steps
from support import NIGHTLOOP, nightloop, wait_for

PASS = """echo '{"verdict": "PASS", "reason": "fine"}'"""
AGENT_STEPS = [step for step in steps.of(steps.Mode.RUN) if step.agent]
CALLS_PER_ATTEMPT = len(AGENT_STEPS)
DEFAULTS = {step.stage: PASS if step.agent.role is steps.Role.CRITIC else "echo done" for step in AGENT_STEPS} | {
    "planner": "echo 'Write the file.'",
    "implementer": 'echo "$LOOP_TASK_ID" > "t$LOOP_TASK_ID.txt"; echo done',
}


def verdict(name, reason="because", **more):
    """A critic's script."""
    return f"cat <<'END'\n{json.dumps({'verdict': name, 'reason': reason, **more})}\nEND"


def on_attempt(*scripts):
    """The first script on the first attempt, and so on. The last one repeats."""
    cases = "".join(f"{number})\n{script}\n;;\n" for number, script in enumerate(scripts[:-1], 1))
    return f"case $LOOP_ATTEMPT in\n{cases}*)\n{scripts[-1]}\n;;\nesac"


def gate(name):
    """A script that says it has got here, then waits for `Project.open(name)`."""
    return f'touch "$SCRATCH/at-{name}"; until [ -e "$SCRATCH/open-{name}" ]; do sleep 0.02; done'


def task(id, *, title=None, files=None, verify=None, depends="none", mark=" "):
    """By default, one that the default agent passes."""
    return (
        f"- [{mark}] Task {id}: {title or f'Write t{id}'}\n"
        f"  - Files: {files or f't{id}.txt'}\n"
        f"  - Verify: `{verify or f'test -f t{id}.txt'}`\n"
        "  - Completion criteria: The file exists\n"
        f"  - Depends: {depends}\n"
        "  - Fail count: 0\n"
    )


class Project:
    def __init__(self, root, scratch):
        self.root = Path(root)
        self.state = self.root / ".loop-agent"
        self.scratch = Path(scratch)  # `$SCRATCH`: agents may write here, even in the sandbox
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.env = {"LOOP_CLI": "command", "SCRATCH": str(self.scratch), "LOOP_SANDBOX_PATHS": str(self.scratch)}
        self.prefix = []  # What comes before the command, such as a change of user.
        self.takes_last_look = False  # Most tests land two tasks, and are about something else.
        self.agent()

    @classmethod
    def create(cls, root, scratch):
        project = cls(root, scratch)
        project.root.mkdir(parents=True, exist_ok=True)
        project.git("init", "-q")
        project.commit({"README.md": "A project.\n", "app.py": "VALUE = 1\n"})
        return project

    def agent(self, **stages):
        """Shell scripts by stage. Each call is logged, and its prompt kept."""
        cases = "".join(f"{stage})\n{script}\n;;\n" for stage, script in (DEFAULTS | stages).items())
        (self.scratch / "agent.sh").write_text(
            'cat > "$SCRATCH/prompt.$LOOP_STAGE.$LOOP_TASK_ID.$LOOP_ATTEMPT"\n'
            'echo "$LOOP_STAGE $LOOP_TASK_ID $LOOP_ATTEMPT" >> "$SCRATCH/calls"\n'
            f"case $LOOP_STAGE in\n{cases}esac\n"
        )
        self.env["LOOP_AGENT_COMMAND"] = '. "$SCRATCH/agent.sh"'

    def calls(self, stage=""):
        path = self.scratch / "calls"
        return [line for line in (path.read_text() if path.exists() else "").splitlines() if line.startswith(stage)]

    def prompt(self, stage, task_id="1", attempt=1):
        return (self.scratch / f"prompt.{stage}.{task_id}.{attempt}").read_text()

    def backlog(self, *tasks):
        self.write({".loop-agent/backlog.md": "# Backlog\n\n" + "".join(tasks)})

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def read(self, name):
        return (self.root / name).read_text()

    def commit(self, files, message="By the user"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", message, "--", *files)

    def hook(self, name, script):
        self.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
        (self.root / ".git/hooks" / name).chmod(0o755)

    def make_mess(self):
        """Gives the user one of each kind of unsaved work."""
        self.commit({"staged.txt": "old\n", "edited.txt": "old\n", ".gitignore": "*.log\n"})
        self.write({"edited.txt": "stashed\n"})
        self.git("stash", "-q")
        self.write({"staged.txt": "staged\n"})
        self.git("add", "staged.txt")
        self.write({"staged.txt": "and more\n", "edited.txt": "edited\n", "new.txt": "new\n", "my.log": "ignored\n"})
        return self.mess()

    def mess(self):
        files = [self.read(name) for name in ("staged.txt", "edited.txt", "new.txt", "my.log")]
        return files, self.git("diff", "--cached"), self.git("stash", "list", "--format=%H")

    def git(self, *arguments):
        result = subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def cli(self, *arguments, code=0, stdin="", **env):
        arguments = self._completed(arguments)
        return nightloop(*arguments, cwd=self.root, env=self.env | env, stdin=stdin, code=code, prefix=self.prefix)

    def _completed(self, arguments):
        skips = arguments[:1] == ("run",) and not self.takes_last_look
        return (*arguments, "--skip", "final") if skips else arguments

    def run(self, *arguments, i=20, code=0, **env):
        return self.cli("run", "-i", i, *arguments, code=code, **env)

    def start(self, *arguments, **env):
        """The command in the background. Its output goes to `scratch/output`."""
        with (self.scratch / "output").open("a") as output:
            return subprocess.Popen(
                [*NIGHTLOOP, *map(str, self._completed(arguments))],
                cwd=self.root,
                env={**os.environ, **self.env, **{name: str(value) for name, value in env.items()}},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @contextmanager
    def meanwhile(self, *arguments, i=1, code=0, then=DEFAULTS["implementer"], **env):
        """Runs, and holds the implementer back while the body does what a user might."""
        self.agent(implementer=f"{gate('meanwhile')}; {then}")
        child = self.start("run", "-i", i, *arguments, **env)
        try:
            self.reach("meanwhile")
            yield child
        finally:
            self.open("meanwhile")
        self.finish(child, code)

    def reach(self, name):
        wait_for((self.scratch / f"at-{name}").exists)

    def open(self, name):
        (self.scratch / f"open-{name}").touch()

    def finish(self, child, code=0):
        assert child.wait(120) == code, (self.scratch / "output").read_text()
        child.stdin.close()

    def landed(self, branch="HEAD"):
        """The ids of the tasks on the branch, oldest first."""
        return self.git("log", "--reverse", "--format=%(trailers:key=Loop-Task,valueonly)", branch).split()

    def tasks(self):
        return {task["id"]: task for task in json.loads(self.cli("status", "--json").stdout)["tasks"]}

    def events(self, name=""):
        path = self.state / "events.jsonl"
        lines = [line for line in (path.read_text() if path.exists() else "").splitlines() if line.endswith("}")]
        return [event for event in map(json.loads, lines) if event["event"].startswith(name)]

    def outcomes(self, task_id="1"):
        return [event["outcome"] for event in self.events("decision") if event["task_id"] == task_id]
