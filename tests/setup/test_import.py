"""`import`, completed by the setup stage."""

import json

from support.planning import backlog, drafts, in_turn, prompt, set_up
from support.project import PASS, task

# Answers for whichever tasks it is given, and tries to change what is not its to change.
FILL = r"""sed -n '/^These tasks come/,/^The repo/s/^- \[ \] Task \([0-9]*\):.*/\1/p' "$SCRATCH/$LOOP_STAGE.$call" |
while read -r id; do
  printf -- '- [x] Task %s: Renamed\n  - Files: t%s.txt\n  - Verify: `test -f t%s.txt`\n  - Depends: none\n' $id $id $id
done"""


def test_import_keeps_marks_ids_and_dependencies_whatever_the_agent_says(project):
    tasks = [
        {"id": n, "title": f"Thing {n}", "status": "done" if n == 1 else "pending", "dependencies": [n - 1][: n - 1]}
        for n in range(1, 32)
    ]
    project.write({"tasks.json": json.dumps({"tasks": tasks})})
    project.agent(setup_agent=in_turn(FILL, "exit 75", FILL), setup_critic=PASS)
    project.cli("import", "tasks.json", "--yes", code=2)
    assert not (project.state / "backlog.md").exists()
    assert len(json.loads(project.cli("import", "tasks.json", "--yes", "--json").stdout)["tasks"]) == 31
    assert len(project.calls("setup_agent")) == 3  # two batches, and the call that met the limit
    assert backlog(project).done_ids == {"1"}
    last = backlog(project).tasks["31"]
    assert (last.title, last.files, last.verify) == ("Thing 31", ("t31.txt",), ("test -f t31.txt",))
    assert (last.depends, last.source) == (("30",), "tasks.json #31")
    assert "Nothing is new" in project.cli("import", "tasks.json", "--yes").stdout
    assert not drafts(project)


def test_import_adds_nothing_while_a_task_is_left_unfilled(project):
    project.write({"TODO.md": "- [ ] One\n- [ ] Two\n"})
    set_up(project, task("1"))
    assert "Task 2 has no Files" in project.cli("import", "TODO.md", "--yes", code=1).stdout
    assert "Task 2 has no Files" in prompt(project, "setup_agent", 2)
    assert not (project.state / "backlog.md").exists()
