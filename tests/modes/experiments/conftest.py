import json

import pytest

BOARD = """\
objective: Make it cheaper
metric:
  name: cost
  command: sh bench.sh
  direction: lower
  repeats: 3
files: ["*.txt", "*.sh"]
verify: test ! -e broken.txt
allow_write: true
"""


class Lab:
    """A project whose metric is the number in cost.txt, and an agent that follows a list of edits."""

    def __init__(self, project):
        self.project = project
        self.bench("")
        project.commit({"cost.txt": "100\n", "size.txt": "10\n"})
        self.board()

    def bench(self, before):
        """`before` runs ahead of each measurement."""
        self.project.commit({"bench.sh": f'cat cost.txt >> "$SCRATCH/measured"\n{before}\ncat cost.txt\n'})

    def board(self, more="", **replaced):
        text = BOARD
        for key, value in replaced.items():
            text = "".join(
                f"{line.partition(':')[0]}: {value}\n" if line.strip().startswith(f"{key}:") else line
                for line in text.splitlines(keepends=True)
            )
        self.project.write({".loop-agent/board.yaml": text + more, ".loop-agent/.gitignore": "*\n"})

    def edits(self, *scripts, **stages):
        cases = "".join(f"E{number})\n{script}\n;;\n" for number, script in enumerate(scripts, 1))
        stages = {"planner": 'echo "I looked."; echo "**Route:** Idea $LOOP_TASK_ID"'} | stages
        self.project.agent(implementer=f"case $LOOP_TASK_ID in\n{cases}esac\necho done", **stages)

    def cli(self, *arguments, **options):
        return self.project.cli("experiment", *arguments, **options)

    def run(self, i=1, *arguments, **options):
        return self.cli("run", "-i", i, *arguments, **options)

    def status(self, **options):
        return json.loads(self.cli("status", "--json", **options).stdout)

    def record(self, name):
        return json.loads(self.project.read(f".loop-agent/experiments/{name}.json"))

    def results(self):
        return [self.record(path.stem)["result"] for path in sorted(self.project.state.glob("experiments/E*.json"))]

    def measured(self):
        return (self.project.scratch / "measured").read_text().split()

    def reward(self, *target):
        words = ("--decision", "keep", "--reward", "positive", "--reason-summary", "More of this kind")
        return self.project.cli("reward", *target, *words)


@pytest.fixture
def lab(project):
    return Lab(project)
